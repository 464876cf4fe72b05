#pragma once

#include <functional>

#include "agent/assets/hash_cache.h"
#include "platform/confined_dir.h"

namespace sparkd::agent {

// A node's compile caches, and which images have used them. A cache is named by its path below the home folder, and an
// image by its identity. Calls block on the disk; any thread.
class KernelStore {
 public:
  using FolderOf = std::function<Path(const std::string& cache)>;

  KernelStore(Path home, FolderOf folder_of, HashCaches& hash_caches)
      : home_(std::move(home)), folder_of_(std::move(folder_of)), hash_caches_(hash_caches) {}

  // Returns nothing for a cache that a link leads out of the home folder, since the agent is root.
  std::optional<platform::ConfinedDir> tree_of(const std::string& cache) const;
  bool is_empty(const std::string& cache) const;

  bool was_used(const std::string& cache, const std::string& image) const;
  // Only an image's first use is kept.
  void note_use(const std::string& cache, const std::string& image, int64_t unix_ns) const;

  // Answers at once, and so may be wrong where list() finds nothing.
  bool may_offer(const std::string& cache, const std::string& image) const;
  v1::Manifest list(const std::string& cache, const std::string& image) const;
  // Opens a file of the list, unless it has changed since.
  platform::Fd open(const std::string& cache, const v1::File& file) const;

  // Is held while files are copied in.
  std::mutex filling;

 private:
  std::shared_ptr<HashCache> record_of(const std::string& cache) const;
  std::optional<int64_t> since(const std::string& cache, const std::string& image) const;

  const Path home_;
  const FolderOf folder_of_;
  HashCaches& hash_caches_;
};

}  // namespace sparkd::agent
