#include "agent/calls/package.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "core/text/text.h"
#include "platform/process.h"

namespace sparkd::agent {

Result<> install_package(const std::string& content, const Path& state_folder, const std::stop_token& stop) {
  if (!core::contains(platform::read_file("/proc/self/cgroup").value_or(""), "/sparkd-agent.service"))
    return fail("its agent is not the package's systemd service", "upgrade it there, the way that it was installed");
  // An earlier installation goes on after Ctrl-C.
  while (TRY(platform::run_captured({"systemctl", "is-active", "sparkd-upgrade"})).status == 0) {
    if (!platform::pause(stop, std::chrono::seconds(1))) return unavailable("the agent is restarting");
  }
  const Path package = state_folder / "upgrade.deb";
  const Path log = state_folder / "upgrade.log";
  TRY(platform::write_file_durably(package, content, 0644));
  TRY(platform::write_file(log, ""));
  const platform::Fd output(::open(log.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  // Without --reinstall, apt would skip a package whose daemons never restarted.
  core::Strings words = core::words_of(
      "systemd-run --unit=sparkd-upgrade --wait --collect --quiet --setenv=DEBIAN_FRONTEND=noninteractive "
      "--setenv=NEEDRESTART_SUSPEND=1");
  words.push_back("--property=StandardOutput=append:" + log.native());
  std::ranges::copy(core::words_of("apt-get install --yes --quiet --reinstall --no-remove --no-install-recommends "
                                   "-o DPkg::Lock::Timeout=120 -o Dpkg::Use-Pty=0"),
                    std::back_inserter(words));
  words.push_back(package);
  const pid_t child = TRY(platform::spawn(platform::from_path(words, -1, output.get())));
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) == 0) {
    if (!platform::pause(stop, std::chrono::milliseconds(100))) return unavailable("the agent is restarting");
  }
  if (status == 0) return {};
  core::Strings lines = core::split(core::trim(platform::read_file(log).value_or("")), '\n');
  lines.erase(lines.begin(), lines.end() - std::min<ptrdiff_t>(std::ssize(lines), 5));
  return fail("apt cannot install the package:\n  " + core::printable(core::join(lines, "\n  ")),
              fmt::format("read {} there, mend the cause, and run this again", log.native()));
}

}  // namespace sparkd::agent
