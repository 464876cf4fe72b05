#include "cli/output/screen.h"

#include <poll.h>
#include <re2/re2.h>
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

std::pair<size_t, size_t> Screen::size() {
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) size = {24, 80};
  return {size.ws_col, size.ws_row};
}

void Screen::draw(const std::string& text) {
  enter();
  const auto [columns, rows] = size();
  print_bytes("\x1b[H\x1b[J" + fit(text, columns, rows));
}

std::optional<core::Strings> Screen::wait(std::chrono::milliseconds duration) {
  std::array<pollfd, 2> sources{{{signals_.get(), POLLIN, 0}, {saved_ ? STDIN_FILENO : -1, POLLIN, 0}}};
  if (::poll(sources.data(), sources.size(), static_cast<int>(duration.count())) <= 0) return core::Strings();
  if (sources[1].revents != 0) {
    const std::string typed = platform::read_some(STDIN_FILENO, {}).value_or("\x04");
    return core::contains(typed, "\x04") ? std::nullopt : std::optional(keys_in(typed));
  }
  signalfd_siginfo signal{};
  if (::read(signals_.get(), &signal, sizeof signal) != sizeof signal) return std::nullopt;
  if (signal.ssi_signo != SIGTSTP && signal.ssi_signo != SIGWINCH) return std::nullopt;
  if (signal.ssi_signo == SIGTSTP) {
    leave();
    ::raise(SIGSTOP);
  }
  return core::Strings();
}

core::Strings keys_in(std::string_view bytes) {
  static const RE2 key(R"((?s)(\x1b(?:\[[0-?]*[@-~]|O.)|.))", RE2::Latin1);
  static const std::map<std::string, std::string> names{
      {"\x1b[A", "up"},       {"\x1bOA", "up"},         {"\x1b[B", "down"}, {"\x1bOB", "down"},
      {"\x1b[5~", "page-up"}, {"\x1b[6~", "page-down"}, {"\x1b", "escape"}};
  core::Strings keys;
  re2::StringPiece rest(bytes.data(), bytes.size());
  for (std::string it; RE2::Consume(&rest, key, &it);)
    keys.push_back(names.contains(it) ? names.at(it) : core::lower(it));
  return keys;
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
