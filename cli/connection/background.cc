#include "cli/connection/background.h"

#include <fcntl.h>

#include <csignal>

namespace sparkd::cli {
namespace {

using namespace std::chrono_literals;
using platform::Fd;

Fd open_process(std::optional<pid_t> pid) {
  const auto info = pid ? platform::process_info(*pid) : std::nullopt;
  return info ? platform::open_process(info->pid, info->start_ticks) : Fd();
}

}  // namespace

Result<> start_in_background(const BackgroundDaemon& daemon, const std::function<bool()>& ready) {
  const Fd log(::open(daemon.log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
  if (!log) return platform::system_failure("write the file", daemon.log.native());
  std::error_code ignored;
  platform::Spawn request{std::filesystem::read_symlink(platform::kOwnProgram, ignored),
                          {"sparkd", daemon.role, "--state-dir", daemon.folder},
                          daemon.environment};
  request.arguments.insert(request.arguments.end(), daemon.options.begin(), daemon.options.end());
  request.output = log.get();
  request.account = daemon.account;
  request.detach = true;
  const Fd process = open_process(TRY(platform::spawn(request)));
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  while (process && std::chrono::steady_clock::now() < deadline) {
    if (ready()) return {};
    if (platform::wait_readable(process.get(), {}, 10ms) == platform::Wake::kReadable) break;
  }
  Failure failure =
      fail(fmt::format("the {} did not start", daemon.role), "mend what its log says, and try again", daemon.log);
  failure.value().output = core::split(core::trim(platform::read_file(daemon.log).value_or("")), '\n');
  return failure;
}

Result<> end_daemon(const Path& folder) {
  const Fd process = open_process(platform::lock_holder(folder));
  if (!process) return {};
  platform::signal_process(process, SIGTERM);
  if (platform::wait_readable(process.get(), {}, 30s) == platform::Wake::kReadable) return {};
  return fail("the daemon of this state folder does not end", "read its log", folder);
}

}  // namespace sparkd::cli
