#include "platform/cgroups.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <sstream>

#include "platform/process.h"

namespace sparkd::platform {
namespace {

// Mount options belong to the whole hierarchy, so a mount without them would take them from the whole system.
std::istringstream options_of_system_mount() {
  std::istringstream mounts(read_file("/proc/1/mountinfo").value_or(""));
  for (std::string line; std::getline(mounts, line);) {
    if (line.find(" - cgroup2 ") != std::string::npos) return std::istringstream(line.substr(line.rfind(' ') + 1));
  }
  return {};
}

Result<Path> find_cgroup_root() {
  for (const char* usual : {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}) {
    if (struct statfs info{}; ::statfs(usual, &info) == 0 && info.f_type == CGROUP2_SUPER_MAGIC) return usual;
  }
  const Fd context(::fsopen("cgroup2", FSOPEN_CLOEXEC));
  if (!context) return system_failure("mount the cgroup hierarchy");
  std::istringstream options = options_of_system_mount();
  for (std::string option; std::getline(options, option, ',');)
    ::fsconfig(context.get(), FSCONFIG_SET_FLAG, option.c_str(), nullptr, 0);
  if (::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) != 0)
    return system_failure("mount the cgroup hierarchy");
  static const Fd mount(::fsmount(context.get(), FSMOUNT_CLOEXEC, 0));
  if (!mount) return system_failure("mount the cgroup hierarchy");
  return fmt::format("/proc/{}/fd/{}", ::getpid(), mount.get());
}

}  // namespace

const Result<Path>& cgroup_root() {
  static const Result<Path> root = find_cgroup_root();
  return root;
}

std::string cgroup_of(pid_t process) {
  std::istringstream lines(read_file(fmt::format("/proc/{}/cgroup", process)).value_or(""));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("0::")) return line.substr(3);
  }
  return "";
}

// A process may fork while its tree is being moved, so this repeats until none is left outside.
Result<> move_to_cgroup(pid_t root, const std::string& cgroup) {
  const Path folder = TRY(cgroup_root()).native() + cgroup;
  TRY(make_folder(folder, 0755));
  const Fd members(::open((folder / "cgroup.procs").c_str(), O_WRONLY | O_CLOEXEC));
  constexpr int kMaxRounds = 20;
  for (int round = 0, moved = 1; moved > 0 && round < kMaxRounds; ++round) {
    moved = 0;
    std::vector<ProcessInfo> processes = all_processes();
    for (const ProcessInfo& process : take_process_trees(processes, {root})) {
      if (process.zombie || cgroup_of(process.pid) == cgroup) continue;
      const Result<> written = at(folder, write_all(members.get(), std::to_string(process.pid)));
      if (!written && process_info(process.pid)) return written;
      ++moved;
    }
  }
  return {};
}

}  // namespace sparkd::platform
