#include "agent/runtime/local/local_exec.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "platform/cgroups.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;
using platform::Fd;

class LocalExecSession final : public ExecSession {
 public:
  explicit LocalExecSession(Fd shim) : shim_(std::move(shim)) {}

  ~LocalExecSession() override {
    if (pid_ == 0) return;
    ::kill(-pid_, SIGHUP);
    if (platform::wait_readable(process_.get(), {}, 3s) != platform::Wake::kReadable) ::kill(-pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  Result<> start(platform::Spawn request, const std::string& cgroup, bool terminal) {
    std::array<Fd, 3> theirs;
    terminal_ = terminal;
    if (terminal) {
      output_ = Fd(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
      if (!output_ || ::unlockpt(output_.get()) != 0) return platform::system_failure("open a terminal");
      input_ = Fd(::fcntl(output_.get(), F_DUPFD_CLOEXEC, 0));
      for (Fd& end : theirs) end = Fd(::ioctl(output_.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
    } else {
      std::tie(theirs[0], input_) = TRY(platform::make_pipe());
      std::tie(output_, theirs[1]) = TRY(platform::make_pipe());
      std::tie(errors_, theirs[2]) = TRY(platform::make_pipe());
    }
    ::fcntl(input_.get(), F_SETFL, O_NONBLOCK);
    request.input = theirs[0].get();
    request.output = theirs[1].get();
    request.errors = theirs[2].get();
    request.own_session = true;
    pid_ = TRY(platform::spawn(request));
    process_ = Fd(static_cast<int>(::syscall(SYS_pidfd_open, pid_, 0)));
    return cgroup.empty() ? Result<>() : platform::move_to_cgroup(pid_, cgroup);
  }

  void write_input(const v1::ExecInput& input, const std::stop_token& stop) override {
    if (input.has_size() && terminal_) {
      const winsize size{static_cast<uint16_t>(input.size().rows()), static_cast<uint16_t>(input.size().columns())};
      ::ioctl(input_.get(), TIOCSWINSZ, &size);
    }
    if (input_) platform::write_until(input_.get(), input.data(), stop);
    if (input.end() && !terminal_) input_ = Fd();
  }

  Result<int> stream_output(const Sink& sink, const std::stop_token& stop) override {
    std::array<pollfd, 4> sources{
        {{output_.get(), POLLIN}, {errors_.get(), POLLIN}, {process_.get(), POLLIN}, {shim_.get(), POLLIN}}};
    while (!stop.stop_requested()) {
      if (::poll(sources.data(), sources.size(), 100) <= 0) continue;
      if (sources[3].revents != 0) return fail("the rank has ended, and the command with it", "see `sparkd status`");
      // What the command wrote comes before its status.
      if (pollfd& ready = sources[0].revents != 0 ? sources[0] : sources[1]; ready.revents != 0) {
        const std::optional<std::string> data = platform::read_some(ready.fd, stop);
        if (data && !sink(*data, &ready == &sources[1])) break;
        if (!data) ready.fd = -1;
        continue;
      }
      int status = 0;
      ::waitpid(std::exchange(pid_, 0), &status, 0);
      return platform::shell_status(status);
    }
    return unavailable("the command was hung up");
  }

 private:
  Fd shim_;
  Fd input_;
  Fd output_;
  Fd errors_;
  Fd process_;
  pid_t pid_ = 0;
  bool terminal_ = false;
};

}  // namespace

Result<std::unique_ptr<ExecSession>> exec_beside(Fd shim, const std::string& cgroup, platform::Spawn process,
                                                 const std::optional<v1::TerminalSize>& terminal) {
  auto session = std::make_unique<LocalExecSession>(std::move(shim));
  TRY(session->start(std::move(process), cgroup, terminal.has_value()));
  return session;
}

}  // namespace sparkd::agent
