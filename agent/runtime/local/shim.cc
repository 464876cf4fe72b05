#include "agent/runtime/local/shim.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "agent/runtime/local/rank_log.h"
#include "core/health/log_progress.h"
#include "platform/clock.h"
#include "platform/process.h"

namespace sparkd::agent {
namespace {

using Clock = std::chrono::steady_clock;
using platform::Fd;

constexpr int kCannotStart = 126;

void signal_descendants(int signal) {
  std::vector<platform::ProcessInfo> processes = platform::all_processes();
  for (const platform::ProcessInfo& process : platform::take_process_trees(processes, {::getpid()})) {
    if (process.pid != ::getpid())
      platform::signal_process(platform::open_process(process.pid, process.start_ticks), signal);
  }
}

class Shim {
 public:
  Result<int> run(const std::vector<std::string>& arguments) {
    TRY(start(arguments));
    while (reap()) {
      if (status_ || (deadline_ && Clock::now() >= *deadline_)) signal_descendants(SIGKILL);
      std::array<pollfd, 2> events{{{signals_.get(), POLLIN, 0}, {output_.get(), POLLIN, 0}}};
      ::poll(events.data(), events.size(), status_ || deadline_ ? 50 : -1);
      copy_output();
      signalfd_siginfo signal{};
      while (::read(signals_.get(), &signal, sizeof signal) > 0) {
        if (signal.ssi_signo == SIGCHLD || deadline_) continue;
        deadline_ = Clock::now() + Executor::kStopGrace;
        signal_descendants(SIGTERM);
      }
    }
    while (copy_output()) {
    }
    return status_.value_or(kCannotStart);
  }

  RankLogWriter log{"."};

 private:
  Result<> start(const std::vector<std::string>& arguments) {
    sigset_t handled;
    ::sigemptyset(&handled);
    for (const int signal : {SIGCHLD, SIGTERM, SIGINT, SIGHUP}) ::sigaddset(&handled, signal);
    ::pthread_sigmask(SIG_BLOCK, &handled, nullptr);
    signals_ = Fd(::signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!signals_ || ::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) return platform::system_failure("set the shim up");
    Fd writer;
    std::tie(output_, writer) = TRY(platform::make_pipe());
    ::fcntl(output_.get(), F_SETFL, O_NONBLOCK);
    platform::Spawn request{arguments.at(0), {arguments.at(0)}, platform::environment(), arguments.at(1), -1,
                            writer.get()};
    if (arguments.size() > 2) request.account = TRY(platform::find_account(arguments[2]));
    entrypoint_ = TRY(platform::spawn(request));
    return {};
  }

  // Returns false once no child is left.
  bool reap() {
    int status = 0;
    pid_t child = 0;
    while ((child = ::waitpid(-1, &status, WNOHANG)) > 0) {
      if (child == entrypoint_) status_ = platform::shell_status(status);
    }
    return child == 0;
  }

  bool copy_output() {
    std::array<char, 65536> buffer{};
    const ssize_t count = ::read(output_.get(), buffer.data(), buffer.size());
    if (count == 0) output_ = Fd();
    if (count <= 0) return false;
    const std::string_view bytes(buffer.data(), count);
    log.write(bytes);
    if (line_.grows(bytes, platform::monotonic_time())) (void)platform::write_file(kDrawnFile, line_.drawn());
    return true;
  }

  Fd signals_;
  Fd output_;
  core::PartialLine line_;
  pid_t entrypoint_ = 0;
  std::optional<int> status_;
  std::optional<Clock::time_point> deadline_;
};

}  // namespace

int run_shim(const std::vector<std::string>& arguments) {
  ::prctl(PR_SET_NAME, kShimName);
  char go = 0;
  if (arguments.size() < 2 || ::read(STDIN_FILENO, &go, 1) != 1) return 1;
  Shim shim;
  const Result<int> status = shim.run(arguments);
  if (!status) shim.log.write(fmt::format("sparkd: {}\n", one_line(status.error())));
  shim.log.finish();
  return platform::write_file(kExitFile, std::to_string(status.value_or(kCannotStart))) ? 0 : 1;
}

}  // namespace sparkd::agent
