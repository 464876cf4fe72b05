#include "platform/ownership.h"

#include <fcntl.h>
#include <linux/posix_acl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <set>

namespace sparkd::platform {
namespace {

// Walks by descriptors, so that the owner cannot swap a folder for a link in mid-walk and have root give away other
// files.
void chown_below(const Fd& folder, const struct stat& owner, int depth_left) {
  for (const std::string& name : list_folder(fmt::format("/proc/self/fd/{}", folder.get()))) {
    const Fd entry(::openat(folder.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat info{};
    if (!entry || ::fstat(entry.get(), &info) != 0 || info.st_dev != owner.st_dev) continue;
    const bool only_here = S_ISDIR(info.st_mode) || info.st_nlink == 1;
    if (info.st_uid == 0 && only_here && ::fchownat(entry.get(), "", owner.st_uid, owner.st_gid, AT_EMPTY_PATH) != 0)
      continue;
    if (S_ISDIR(info.st_mode) && depth_left > 0) chown_below(entry, owner, depth_left - 1);
  }
}

}  // namespace

void chown_to_folder_owner(const Path& folder) {
  constexpr int kMaxDepth = 64;
  const Fd top(::open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  struct stat owner{};
  if (::geteuid() == 0 && top && ::fstat(top.get(), &owner) == 0 && owner.st_uid != 0)
    chown_below(top, owner, kMaxDepth);
}

Result<> make_owned_folder(const Path& folder) {
  if (is_folder(folder)) return {};
  TRY(make_owned_folder(folder.parent_path()));
  TRY(make_folder(folder, 0755));
  struct stat parent{};
  if (::geteuid() == 0 && (::stat(folder.parent_path().c_str(), &parent) != 0 ||
                           ::lchown(folder.c_str(), parent.st_uid, parent.st_gid) != 0)) {
    return system_failure("give the folder to its owner", folder.native());
  }
  return {};
}

Result<> set_acl(const Path& path, const std::vector<uid_t>& users, unsigned granted) {
  constexpr const char* kAttribute = "system.posix_acl_access";
  if (users.empty()) {
    if (::removexattr(path.c_str(), kAttribute) != 0 || ::chmod(path.c_str(), 0700) == 0) return {};
    return system_failure("close it to other users", path.native());
  }
  // The kernel stores an ACL in little-endian words: a version, then each entry's tag and permissions, and its id.
  std::vector<uint32_t> words{2};
  const auto add = [&](uint32_t tag, uint32_t permissions, uint32_t id = ~0U) {
    words.insert(words.end(), {tag | (permissions << 16U), id});
  };
  add(ACL_USER_OBJ, 7);
  for (const uid_t user : std::set(users.begin(), users.end())) add(ACL_USER, granted, user);
  add(ACL_GROUP_OBJ, 0);
  add(ACL_MASK, granted);
  add(ACL_OTHER, 0);
  if (::setxattr(path.c_str(), kAttribute, words.data(), words.size() * sizeof words[0], 0) == 0) return {};
  return system_failure("open it to other users", path.native());
}

}  // namespace sparkd::platform
