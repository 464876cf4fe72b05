#include <sched.h>

#include <cerrno>

#include "agent/runtime/docker/container_request.h"
#include "agent/runtime/docker/json.h"
#include "core/text/text.h"

namespace sparkd::agent {

// Docker's own profile blocks io_uring, which fast weight loaders use, and the API offers no way to amend it. This one
// blocks what else an unprivileged root could reach the host's kernel with; missing capabilities block the rest.
std::string seccomp_profile() {
  const core::Strings blocked = core::split(
      "acct add_key bpf clock_adjtime clock_settime delete_module finit_module fsconfig fsmount fsopen fspick "
      "init_module "
      "ioperm iopl kexec_file_load kexec_load keyctl lookup_dcookie mount mount_setattr move_mount open_by_handle_at "
      "open_tree perf_event_open pivot_root quotactl quotactl_fd reboot request_key setns settimeofday swapoff swapon "
      "syslog umount2 unshare uselib userfaultfd",
      ' ');
  const auto refuse = [](const core::Strings& names, int error) {
    return Json{{"names", names}, {"action", "SCMP_ACT_ERRNO"}, {"errnoRet", error}};
  };
  Json user_namespaces = refuse({"clone"}, EPERM);
  user_namespaces["args"] = Json::array(
      {{{"index", 0}, {"value", CLONE_NEWUSER}, {"valueTwo", CLONE_NEWUSER}, {"op", "SCMP_CMP_MASKED_EQ"}}});
  // A filter cannot see clone3's flags. Told that it does not exist, the C library uses clone.
  const Json rules = Json::array({refuse(blocked, EPERM), user_namespaces, refuse({"clone3"}, ENOSYS)});
  return Json{{"defaultAction", "SCMP_ACT_ALLOW"}, {"syscalls", rules}}.dump();
}

}  // namespace sparkd::agent
