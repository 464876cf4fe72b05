#include "agent/payload/entry/process.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <ranges>

namespace entry {
namespace {

constexpr int kTimedOut = 124;
constexpr int kCannotExecute = 126;
constexpr int kSignalled = 128;
constexpr unsigned kKillGraceSeconds = 5;

int await_child(pid_t child, unsigned timeout_s) {
  struct sigaction interrupt{};
  interrupt.sa_handler = [](int) {};
  ::sigaction(SIGALRM, &interrupt, nullptr);
  ::alarm(timeout_s);
  int status = 0;
  bool timed_out = false;
  while (::waitpid(child, &status, 0) < 0) {
    check(errno == EINTR, "wait for a process");
    ::kill(-child, timed_out ? SIGKILL : SIGTERM);
    timed_out = true;
    ::alarm(kKillGraceSeconds);
  }
  ::alarm(0);
  if (timed_out) return kTimedOut;
  return WIFSIGNALED(status) ? kSignalled + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace

Path shell() {
  // main() calls this before it exports anything. The search is repeated, because a mod may install bash.
  static const std::string image_path = variable("PATH") + ":/bin:/usr/bin";
  for (const char* name : {"bash", "sh"}) {
    for (const auto folder : std::views::split(image_path, ':')) {
      Path program = Path(folder.begin(), folder.end()) / name;
      if (program.is_absolute() && ::access(program.c_str(), X_OK) == 0) return program;
    }
  }
  throw std::runtime_error("the image has neither bash nor sh");
}

void exec_script(const std::string& script, const Strings& arguments) {
  Strings words{shell(), "-c", script, shell()};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> argv(words.size() + 1);
  for (size_t at = 0; at < words.size(); ++at) argv[at] = words[at].data();
  ::execv(argv[0], argv.data());
  say("cannot run " + words[0] + ": " + std::strerror(errno));
  ::_exit(kCannotExecute);
}

void exec_program(const Strings& words) {
  exec_script(R"(exec "$@")", words);
}

int run_child(const std::function<void()>& work, unsigned timeout_s) {
  const pid_t child = ::fork();
  check(child >= 0, "start a process");
  if (child > 0) return await_child(child, timeout_s);
  if (timeout_s > 0) ::setpgid(0, 0);
  work();
  ::_exit(0);
}

}  // namespace entry
