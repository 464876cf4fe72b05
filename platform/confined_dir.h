#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

#include "platform/files.h"

namespace sparkd::platform {

// File access that cannot leave a folder which others can write to, and in which any name may be a link. Links are
// followed only while they end inside the folder. Paths are relative, and new files belong to the folder's owner. Calls
// block on the disk; any thread.
class ConfinedDir {
 public:
  // A link may also end at a file in `extra_root`.
  explicit ConfinedDir(Path root, Path extra_root = {}) : root_(std::move(root)), extra_root_(std::move(extra_root)) {}

  const Path& root() const { return root_; }
  // Returns nothing for a path that is absent or leads outside.
  std::optional<struct stat> status(const Path& path) const;
  bool escapes_root(const Path& path) const;
  // The descriptor is unset unless the path is a regular file.
  Fd open(const Path& path) const;
  // Returns "" if the file cannot be read, or is longer than `limit`.
  std::string read(const Path& path, size_t limit) const;
  // Returns an empty path unless `path` is a link.
  Path link_target(const Path& path) const;
  // Lists all but folders below `folder`, relative to it. The list is sorted, and has at most `limit` + 1 entries.
  std::vector<std::string> files(const Path& folder, size_t limit) const;

  // The methods from here on make missing folders.
  Result<Fd> open_to_write(const Path& path) const;
  Result<> write(const Path& path, std::string_view content) const;
  Result<> link(const Path& target, const Path& path) const;
  // Gives an open file of the same file system one more name.
  Result<> hard_link(const Fd& file, const Path& path) const;
  Result<> rename(const Path& from, const Path& to) const { return rename(from, to, 0); }
  // Fails if something has the name `to`.
  Result<> rename_to_new(const Path& from, const Path& to) const;
  // Removes the path with all that is in it. A link goes, and not its target.
  Result<> remove(const Path& path) const;

 private:
  Fd find(const Path& path) const;
  Result<> rename(const Path& from, const Path& to, unsigned flags) const;
  Result<Fd> make_folder(const Path& path) const;
  void chown_to_owner(const Fd& folder, const Path& name) const;

  Path root_;
  Path extra_root_;
};

}  // namespace sparkd::platform
