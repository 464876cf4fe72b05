#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include "agent/payload/entry/control.h"
#include "agent/payload/entry/stages.h"

namespace entry {
namespace {

struct Identity {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
};

unsigned numeric_id(const std::string& text, const char* what) {
  if (text.empty() || text.size() > 10 || text.find_first_not_of("0123456789") != std::string::npos ||
      std::stoul(text) >= static_cast<uid_t>(-1))
    throw std::runtime_error(std::string("the image has no ") + what + " `" + text + "`");
  return std::stoul(text);
}

// A static program cannot load the image's name services, so this reads the two files itself.
Identity find_identity(const std::string& user, const std::string& group_name) {
  const passwd* account = nullptr;
  for (const File users = open_if_readable("/etc/passwd"); users && (account = ::fgetpwent(users.get())) != nullptr;) {
    if (user == account->pw_name || user == std::to_string(account->pw_uid)) break;
  }
  Identity identity{account != nullptr ? account->pw_uid : numeric_id(user, "user")};
  std::optional<gid_t> gid;
  if (account != nullptr && group_name.empty()) gid = account->pw_gid;
  const File groups = open_if_readable("/etc/group");
  while (const group* it = groups ? ::fgetgrent(groups.get()) : nullptr) {
    if (group_name == it->gr_name) gid = it->gr_gid;
    for (char* const* member = it->gr_mem; account != nullptr && *member != nullptr; ++member) {
      if (std::string_view(*member) == account->pw_name) identity.groups.push_back(it->gr_gid);
    }
  }
  identity.gid = gid ? *gid : numeric_id(group_name, "group");
  return identity;
}

}  // namespace

void switch_user() {
  const std::string wanted = variable(kUserVariable);
  if (wanted.empty()) return;
  const std::string user = wanted.substr(0, wanted.find(':'));
  const std::string group_name = user == wanted ? "" : wanted.substr(user.size() + 1);
  const Identity identity = find_identity(user.empty() ? "0" : user, group_name);

  const Path mods = required_variable(kModsVariable);
  std::filesystem::create_directories(mods);
  for (const Path& folder : {mods.parent_path(), Path(variable("SPARKD_OUTPUT"))})
    check(folder.empty() || ::chown(folder.c_str(), identity.uid, identity.gid) == 0, "hand over " + folder.native());
  if (variable("HOME") == "/root") set_variable("HOME", "/tmp");
  if (variable("USER").empty()) set_variable("USER", user);
  check(::setgroups(identity.groups.size(), identity.groups.data()) == 0 && ::setgid(identity.gid) == 0 &&
            ::setuid(identity.uid) == 0,
        "change to the user " + wanted);
}

}  // namespace entry
