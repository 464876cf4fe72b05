#pragma once

#include "agent/assets/model_store.h"

namespace sparkd::agent {

// Prefixes the repository's name, for the HashCache that remembers where a node has archived it.
inline constexpr std::string_view kArchiveSubject = "archive ";

// Returns nothing unless the path is a folder.
std::optional<dev_t> disk_of(const Path& folder);

// One repository in a folder on another disk: ORG--NAME/index.json, and each file as ORG--NAME/blobs/HASH. It needs no
// links, which exFAT and SMB lack. Calls block on that disk; use it from one thread.
class ModelArchive {
 public:
  static constexpr uint32_t kFormat = 1;

  ModelArchive(const Path& folder, const std::string& repository);

  // Makes the folder if it is missing, and keeps other writers out. From then on, writing fails once the folder is on
  // another disk, as a mount point is when its disk has gone.
  Result<> begin_writing();
  Result<> check_disk() const;

  // Returns an index of format 0 if there is none.
  Result<v1::ArchiveIndex> read_index() const;
  Result<> write_index(const v1::ArchiveIndex& index) const;
  // The descriptor is unset unless the archive has a file of that hash and size.
  platform::Fd open(const v1::File& file) const;
  // Copies the file, or what an earlier try has left of that work, and reads the copy back from the disk.
  Result<> add(const v1::File& file, const platform::Fd& source, const ReadContext& progress) const;
  Result<bool> verify(const v1::File& file, const ReadContext& progress) const;
  uint64_t unfinished_bytes() const;

 private:
  Path blob(const v1::File& file) const { return home_ / "blobs" / file.hash(); }
  Result<> copy(const v1::File& file, const platform::Fd& source, const ReadContext& progress) const;

  const platform::ConfinedDir tree_;
  const Path home_;
  std::optional<dev_t> disk_;
  platform::Fd lock_;
};

}  // namespace sparkd::agent
