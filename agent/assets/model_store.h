#pragma once

#include <memory>

#include "agent/assets/hash_cache.h"
#include "agent/assets/progress.h"
#include "core/assets/selection.h"
#include "platform/confined_dir.h"

namespace sparkd::agent {

// The progress meter and cancellation of work that may read whole files.
struct ReadContext {
  ProgressMeter* meter = nullptr;
  std::stop_token stop;
};

enum class FileState : unsigned char {
  kWhole,
  kEdited,    // The file differs on purpose, and is left alone.
  kUnlinked,  // The content is there, and only install() is needed.
  kAbsent,
  kDamaged,
};

// The place where one model's files are kept on this node. Any thread may call it.
class ModelStore {
 public:
  // The paths are relative to the tree.
  struct StagingPaths {
    Path partial;
    Path lock;
    Path final;
  };

  ModelStore(platform::ConfinedDir folder, std::shared_ptr<HashCache> own)
      : tree(std::move(folder)), hashes(std::move(own)) {}
  virtual ~ModelStore() = default;

  // Describes what the node has, without reading a large file. An error means that sparkd cannot manage this model.
  virtual Result<v1::LocalAsset> describe() = 0;
  virtual Result<core::Files> select(const v1::Manifest& manifest) const = 0;
  virtual Result<FileState> check(const v1::Manifest& manifest, const v1::File& file, const ReadContext& progress) = 0;
  // Returns where the file's content may be, best first.
  virtual std::vector<Path> candidate_paths(const v1::Manifest& manifest, const v1::File& file) const = 0;
  virtual StagingPaths staging(const v1::Manifest& manifest, const v1::File& file) const = 0;
  // Opens the file in the archive that the model was moved to, if that can be read now.
  virtual platform::Fd open_archived(const v1::File& /*file*/) const { return {}; }

  // begin() runs before anything is written, install() once each file has its final name, and finish() once all are
  // whole.
  virtual void begin(const v1::Manifest& manifest, const core::Files& wanted, const core::Files& missing) = 0;
  virtual Result<> install(const v1::Manifest& manifest, const v1::File& file) = 0;
  virtual Result<> finish(const v1::Manifest& manifest, const core::Files& wanted, bool refreshed) = 0;

  // Opens the file, unless it is absent or known to have other content.
  platform::Fd open_for_peer(const v1::Manifest& manifest, const v1::File& file);
  // Returns how much check() would have to read.
  uint64_t unchecked_bytes(const v1::Manifest& manifest, const v1::File& file);
  // Returns the hash, by the same algorithm as `like`, or nothing if the file cannot be read.
  std::string hash_of(const platform::Fd& file, const std::string& like, const ReadContext& progress);

  const platform::ConfinedDir tree;
  const std::shared_ptr<HashCache> hashes;
};

// Tells whether a file that differs may have been edited on purpose. Truncated JSON has not.
bool may_be_edited(const std::string& path, const platform::Fd& file);

struct stat status_of(const platform::Fd& file);
inline uint64_t size_of(const platform::Fd& file) {
  return status_of(file).st_size;
}

}  // namespace sparkd::agent
