#include "agent/host/owner.h"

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

}  // namespace sparkd::agent
