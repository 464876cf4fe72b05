#include "cli/connection/attach.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "cli/output/terminal.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

sigset_t resize_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGWINCH);
  return signals;
}

v1::TerminalSize terminal_size() {
  winsize window{};
  ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
  v1::TerminalSize size;
  size.set_rows(window.ws_row);
  size.set_columns(window.ws_col);
  return size;
}

// While a RawTerminal lives, every key, Ctrl-C too, goes to the remote command.
class RawTerminal {
 public:
  RawTerminal() {
    ::tcgetattr(STDIN_FILENO, &saved());
    termios raw = saved();
    ::cfmakeraw(&raw);
    for (const int signal : {SIGTERM, SIGHUP, SIGINT}) (void)std::signal(signal, leave);
    ::tcsetattr(STDIN_FILENO, TCSANOW, &raw);
  }
  RawTerminal(const RawTerminal&) = delete;
  RawTerminal& operator=(const RawTerminal&) = delete;
  ~RawTerminal() { ::tcsetattr(STDIN_FILENO, TCSADRAIN, &saved()); }

 private:
  static termios& saved() {
    static termios modes{};
    return modes;
  }
  // NOLINTNEXTLINE(bugprone-signal-handler): both calls are safe in a handler.
  static void leave(int signal) {
    ::tcsetattr(STDIN_FILENO, TCSANOW, &saved());
    ::_exit(platform::kSignalled + signal);
  }
};

void send_input(const Client::Each<v1::ExecInput>& send, bool terminal, const std::stop_token& stop) {
  const sigset_t signals = resize_signal();
  const platform::Fd resizes(terminal ? ::signalfd(-1, &signals, SFD_CLOEXEC) : -1);
  auto [woken, waker] = platform::make_pipe().value_or(std::pair<platform::Fd, platform::Fd>());
  const std::stop_callback on_stop(stop, [fd = waker.get()] { (void)platform::write_all(fd, "."); });
  std::array<pollfd, 3> sources{{{STDIN_FILENO, POLLIN}, {resizes.get(), POLLIN}, {woken.get(), POLLIN}}};
  while (::poll(sources.data(), sources.size(), -1) != 0 && !stop.stop_requested()) {
    v1::ExecInput input;
    if (sources[1].revents != 0 && platform::read_some(resizes.get(), stop)) *input.mutable_size() = terminal_size();
    if (sources[0].revents != 0) {
      const std::optional<std::string> data = platform::read_some(STDIN_FILENO, stop);
      input.set_data(data.value_or(""));
      input.set_end(!data);
    }
    if (!send(input) || input.end()) return;
  }
}

}  // namespace

void block_resize_signal() {
  const sigset_t signals = resize_signal();
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

Result<> attach(const Client& client, const std::string& name, uint32_t rank, const core::Strings& command,
                bool no_terminal) {
  const bool terminal = !no_terminal && ::isatty(STDIN_FILENO) == 1 && ::isatty(STDOUT_FILENO) == 1;
  v1::ExecRequest::Start start;
  start.set_name(name);
  start.set_rank(rank);
  start.mutable_command()->Assign(command.begin(), command.end());
  std::optional<RawTerminal> raw;
  if (terminal) {
    *start.mutable_terminal() = terminal_size();
    start.set_terminal_type(core::printable(platform::environment_variable("TERM").value_or("")));
    raw.emplace();
  }
  const auto show = [](const v1::ExecOutput& output) {
    return platform::write_all(output.standard_error() ? STDERR_FILENO : STDOUT_FILENO, output.data()).has_value();
  };
  const auto type = [&](const Client::Each<v1::ExecInput>& send, const std::stop_token& stop) {
    send_input(send, terminal, stop);
  };
  set_exit_status(TRY(client.exec(start, type, show)));
  return {};
}

}  // namespace sparkd::cli
