#include "platform/state_folders.h"

#include <unistd.h>

#include "platform/process.h"

namespace sparkd::platform {
namespace {

Path pointer_to(std::string_view role) {
  return user_state_root() / fmt::format("last-{}", role);
}

Path user_root(const char* variable, const char* usual) {
  const std::optional<std::string> folder = environment_variable(variable);
  return (folder ? Path(*folder) : own_account().home / usual) / "sparkd";
}

}  // namespace

Path user_state_root() {
  return user_root("XDG_STATE_HOME", ".local/state");
}
Path user_config_root() {
  return user_root("XDG_CONFIG_HOME", ".config");
}
Path user_cache_root() {
  return user_root("XDG_CACHE_HOME", ".cache");
}

Path default_state_folder(std::string_view role) {
  return (::geteuid() == 0 ? Path(kSystemRoot) : user_state_root()) / role;
}

void remember_state_folder(std::string_view role, const Path& folder) {
  if (folder.parent_path() == local_cluster_folder() || folder == default_state_folder(role)) return;
  // Errors are ignored, since clients can still use SPARKD_SOCKET.
  std::error_code ignored;
  std::filesystem::create_directories(user_state_root(), ignored);
  std::filesystem::remove(pointer_to(role), ignored);
  std::filesystem::create_directory_symlink(folder, pointer_to(role), ignored);
}

std::vector<Path> known_state_folders(std::string_view role) {
  std::vector<Path> folders{user_state_root() / role, Path(kSystemRoot) / role};
  std::error_code missing;
  if (Path last = std::filesystem::read_symlink(pointer_to(role), missing); !missing)
    folders.push_back(std::move(last));
  return folders;
}

Path shipped_folder() {
  std::error_code ignored;
  const Path prefix = std::filesystem::read_symlink(kOwnProgram, ignored).parent_path().parent_path();
  return is_folder(prefix / "share/sparkd") ? prefix / "share/sparkd" : prefix;
}

Path local_cluster_folder() {
  return user_state_root() / "local";
}

}  // namespace sparkd::platform
