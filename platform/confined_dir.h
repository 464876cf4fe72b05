#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

#include "platform/files.h"

namespace sparkd::platform {

// A folder that others can write to, so that any name in it may be a link. Links are followed only while they end
// inside it. Paths are relative, and what is made belongs to the folder's owner.
class ConfinedDir {
 public:
  // A link may also end at a file in `annex`.
  explicit ConfinedDir(Path root, Path extra_root = {}) : root_(std::move(root)), extra_root_(std::move(extra_root)) {}

  const Path& root() const { return root_; }
  // Nothing for what is absent or outside.
  std::optional<struct stat> status(const Path& path) const;
  bool escapes_root(const Path& path) const;
  // Unset unless it is a regular file.
  Fd open(const Path& path) const;
  // Empty if it cannot be read, or is longer.
  std::string read(const Path& path, size_t limit) const;
  // Empty unless it is a link.
  Path link_target(const Path& path) const;
  // All but folders, below `folder` and relative to it. Sorted, and at most `limit` + 1.
  std::vector<std::string> files(const Path& folder, size_t limit) const;

  // These make missing folders.
  Result<Fd> open_to_write(const Path& path) const;
  Result<> write(const Path& path, std::string_view content) const;
  Result<> link(const Path& target, const Path& path) const;
  // Gives an open file of the same file system one more name.
  Result<> hard_link(const Fd& file, const Path& path) const;
  Result<> rename(const Path& from, const Path& to) const;
  // With all that is in it. A link goes, and not its target.
  Result<> remove(const Path& path) const;

 private:
  Fd find(const Path& path) const;
  Result<Fd> make_folder(const Path& path) const;
  void chown_to_owner(const Fd& folder, const Path& name) const;

  Path root_;
  Path extra_root_;
};

}  // namespace sparkd::platform
