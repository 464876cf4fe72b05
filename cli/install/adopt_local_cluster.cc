#include "cli/install/adopt_local_cluster.h"

#include <unistd.h>

#include "cli/connection/background.h"
#include "cli/install/services.h"

namespace sparkd::cli {
namespace {

namespace fs = std::filesystem;

// The agent's ranks know their files by the old path, so that path stays as a link. Files in use cannot move to another
// file system; in that case the folder stays, and the new path is the link.
Result<> move_agent(const Path& from, const Path& to) {
  if (platform::exists(to) || !platform::is_folder(from)) return {};
  if (::rename(from.c_str(), to.c_str()) != 0) {
    return errno == EXDEV && ::symlink(from.c_str(), to.c_str()) == 0
               ? Result<>()
               : platform::system_failure("move the folder", from.native());
  }
  bool done = ::symlink(to.c_str(), from.c_str()) == 0 && ::lchown(to.c_str(), 0, 0) == 0;
  for (const std::string& name : platform::list_folder(to)) done = done && ::lchown((to / name).c_str(), 0, 0) == 0;
  return done ? Result<>() : platform::system_failure("take the folder over", to.native());
}

// A copy belongs to root, whoever owned the original.
Result<> move_controller(const Path& from, const Path& to) {
  const Path partial = to.native() + ".partial";
  TRY(platform::remove_tree(partial));
  TRY(platform::make_folder(partial));
  std::error_code error;
  for (const std::string& name : platform::list_folder(from)) {
    if (fs::is_socket(from / name, error)) continue;
    fs::copy(from / name, partial / name, fs::copy_options::recursive | fs::copy_options::skip_symlinks, error);
    if (error) return fail("cannot copy it: " + error.message(), "check that the disk has room", from / name);
  }
  ::sync();
  if (::rename(partial.c_str(), to.c_str()) != 0) return platform::system_failure("move the folder", partial.native());
  return platform::remove_tree(from);
}

}  // namespace

Result<> adopt_local_cluster(const Path& local) {
  TRY(end_daemon(local / "agent"));
  TRY(end_daemon(local / "controller"));
  TRY(platform::make_folder(service_folder("agent").parent_path(), 0755));
  TRY(move_agent(local / "agent", service_folder("agent")));
  return move_controller(local / "controller", service_folder("controller"));
}

}  // namespace sparkd::cli
