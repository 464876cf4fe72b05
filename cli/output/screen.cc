#include "cli/output/screen.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "cli/output/terminal.h"
#include "platform/process.h"

namespace sparkd::cli {

bool Screen::available() {
  return ::isatty(STDOUT_FILENO) == 1 && platform::environment_variable("TERM") != "dumb";
}

Screen::Screen() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH}) sigaddset(&signals, signal);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signals_ = platform::Fd(::signalfd(-1, &signals, SFD_CLOEXEC));
}

Screen::~Screen() {
  leave();
}

void Screen::enter() {
  if (std::exchange(entered_, true)) return;
  if (termios modes{}; ::tcgetattr(STDIN_FILENO, &modes) == 0) {
    saved_ = modes;
    modes.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
    modes.c_cc[VMIN] = 1;
    ::tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  }
  print_bytes("\x1b[?1049h\x1b[?25l\x1b[?7l");  // The other screen, with no cursor and no wrapping.
}

void Screen::leave() {
  if (!std::exchange(entered_, false)) return;
  print_bytes("\x1b[?7h\x1b[?25h\x1b[?1049l");
  if (saved_) ::tcsetattr(STDIN_FILENO, TCSANOW, &*saved_);
}

void Screen::draw(const std::string& text) {
  enter();
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) size = {24, 80};
  print_bytes("\x1b[H\x1b[J" + fit(text, size.ws_col, size.ws_row));
}

bool Screen::wait(std::chrono::milliseconds duration) {
  std::array<pollfd, 2> sources{{{signals_.get(), POLLIN, 0}, {saved_ ? STDIN_FILENO : -1, POLLIN, 0}}};
  if (::poll(sources.data(), sources.size(), static_cast<int>(duration.count())) <= 0) return true;
  if (sources[1].revents != 0) {
    std::array<char, 64> keys{};
    const ssize_t count = ::read(STDIN_FILENO, keys.data(), keys.size());
    return count > 0 && std::string_view(keys.data(), count).find_first_of("qQ\x04") == std::string_view::npos;
  }
  signalfd_siginfo signal{};
  if (::read(signals_.get(), &signal, sizeof signal) != sizeof signal) return false;
  if (signal.ssi_signo != SIGTSTP) return signal.ssi_signo == SIGWINCH;
  leave();
  ::raise(SIGSTOP);
  return true;
}

std::string fit(const std::string& text, size_t columns, size_t rows) {
  core::Strings lines = core::split(core::replace_all(core::printable(text), "\t", " "), '\n');
  if (lines.size() > rows) {
    lines[rows - 1] = fmt::format("… and {} more lines", lines.size() - rows + 1);
    lines.resize(rows);
  }
  for (std::string& line : lines) {
    size_t end = 0;
    for (size_t column = 0; column < columns && end < line.size(); ++column)
      end += core::utf8_length(std::string_view(line).substr(end));
    line.resize(end);
  }
  return core::join(lines, "\n");
}

}  // namespace sparkd::cli
