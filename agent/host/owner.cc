#include "agent/host/owner.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace sparkd::agent {
namespace {

using platform::Fd;

// By descriptors, so that the owner cannot swap a folder for a link in mid-walk and have root give away other files.
void hand_back_below(const Fd& folder, const struct stat& owner, int depth_left) {
  for (const std::string& name : platform::list_folder(fmt::format("/proc/self/fd/{}", folder.get()))) {
    const Fd entry(::openat(folder.get(), name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat info{};
    if (!entry || ::fstat(entry.get(), &info) != 0 || info.st_dev != owner.st_dev) continue;
    const bool only_here = S_ISDIR(info.st_mode) || info.st_nlink == 1;
    if (info.st_uid == 0 && only_here && ::fchownat(entry.get(), "", owner.st_uid, owner.st_gid, AT_EMPTY_PATH) != 0)
      continue;
    if (S_ISDIR(info.st_mode) && depth_left > 0) hand_back_below(entry, owner, depth_left - 1);
  }
}

}  // namespace

Result<Owner> find_owner(const std::string& user) {
  const bool root = ::geteuid() == 0;
  const std::string name = user.empty() && root ? platform::environment_variable("SUDO_USER").value_or("") : user;
  Owner owner{platform::own_account()};
  if (!name.empty() && name != owner.account.name) {
    if (!root)
      return bad_input(fmt::format("only root can run ranks as {}", name), "start the agent with sudo, or as that user",
                       "--user");
    owner.account = TRY(at("--user", platform::find_account(name)));
  }
  std::error_code ignored;
  owner.model_cache = std::filesystem::absolute(
      platform::environment_variable("HF_HOME").value_or(owner.account.home / ".cache/huggingface"), ignored);
  return owner;
}

Result<> make_owned_folder(const Path& folder) {
  if (platform::is_folder(folder)) return {};
  TRY(make_owned_folder(folder.parent_path()));
  TRY(platform::make_folder(folder, 0755));
  struct stat parent{};
  if (::geteuid() == 0 && (::stat(folder.parent_path().c_str(), &parent) != 0 ||
                           ::lchown(folder.c_str(), parent.st_uid, parent.st_gid) != 0)) {
    return platform::system_failure("give the folder to its owner", folder.native());
  }
  return {};
}

void hand_back(const Path& folder) {
  constexpr int kDeepest = 64;
  const Fd top(::open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  struct stat owner{};
  if (::geteuid() == 0 && top && ::fstat(top.get(), &owner) == 0 && owner.st_uid != 0)
    hand_back_below(top, owner, kDeepest);
}

}  // namespace sparkd::agent
