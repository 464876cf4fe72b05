#include "cli/input/prompt.h"

#include <termios.h>
#include <unistd.h>

#include <csignal>

#include <fmt/core.h>
#include "core/text/text.h"
#include "platform/files.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

termios& echoing_modes() {
  static termios modes{};
  return modes;
}

extern "C" void restore_echo(int signal) {
  ::tcsetattr(STDIN_FILENO, TCSANOW, &echoing_modes());
  ::_exit(platform::kSignalled + signal);
}

std::string ask(const std::string& prompt) {
  (void)platform::write_all(STDERR_FILENO, prompt);
  return platform::read_some(STDIN_FILENO, {}).value_or("");
}

}  // namespace

bool has_terminal() {
  return ::isatty(STDIN_FILENO) == 1;
}

bool confirm(const std::string& question) {
  return core::has(core::Strings{"y", "yes"}, core::lower(core::trim(ask(question + " [y/N] "))));
}

Result<std::string> read_hidden(const std::string& prompt) {
  std::string text;
  if (::tcgetattr(STDIN_FILENO, &echoing_modes()) == 0) {
    termios hidden = echoing_modes();
    hidden.c_lflag = (hidden.c_lflag & ~static_cast<tcflag_t>(ECHO)) | ECHONL;
    const auto earlier = std::signal(SIGINT, restore_echo);
    ::tcsetattr(STDIN_FILENO, TCSANOW, &hidden);
    text = ask(prompt);
    ::tcsetattr(STDIN_FILENO, TCSANOW, &echoing_modes());
    (void)std::signal(SIGINT, earlier);
  } else {
    while (const auto more = platform::read_some(STDIN_FILENO, {})) {
      if (text.append(*more).size() > platform::kMiB)
        return bad_input("standard input has over 1 MiB", "check what is piped in");
    }
  }
  if (text.ends_with('\n')) text.pop_back();
  if (text.ends_with('\r')) text.pop_back();
  return text;
}

Result<> ask_to_delete(const std::string& what, bool yes, bool json) {
  if (yes) return {};
  if (json || !has_terminal())
    return bad_input(fmt::format("this would delete {}, and there is no terminal to ask at; nothing was changed", what),
                     "pass --yes if that is meant");
  if (confirm(fmt::format("Delete {}?", what))) return {};
  return bad_input("nothing was changed, since you declined", "answer y, or pass --yes");
}

}  // namespace sparkd::cli
