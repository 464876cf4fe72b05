#include "agent/host/owner.h"

#include <sys/stat.h>
#include <unistd.h>

namespace sparkd::agent {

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

}  // namespace sparkd::agent
