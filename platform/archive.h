#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "platform/files.h"

// Reads, packs and unpacks small folders, such as mods. Calls block; any thread.
namespace sparkd::platform {

struct TreeEntry {
  enum class Type : unsigned char { kFile, kExecutable, kSymlink, kFolder };
  Type type = Type::kFile;
  std::string content;  // A file's bytes, or a symlink's target.

  bool operator==(const TreeEntry&) const = default;
};

// A small folder in memory, by relative path. Times and owners are left out, so equal content packs to equal bytes.
using Tree = std::map<std::string, TreeEntry>;

inline constexpr size_t kMaxTreeBytes = 200 * kMiB;
inline constexpr size_t kMaxTreeEntries = 20000;

// read_tree and unpack both leave out `.git`. `skips` gets each relative path, and may leave out more.
Result<Tree> read_tree(const Path& folder, const std::function<bool(const std::string&)>& skips = nullptr);
// Takes a zip or a tar. An entry that would land outside the folder is an error.
Result<Tree> unpack(std::string_view archive);

Result<std::string> pack(const Tree& tree);
Result<> pack_into(const Tree& tree, std::function<void(std::string_view)> sink);
// `folder` must not exist yet.
Result<> write_tree(const Tree& tree, const Path& folder);

}  // namespace sparkd::platform
