#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <ctime>
#include <iostream>
#include <map>

#include "cli/verbs/verbs.h"
#include "platform/process.h"
#include "tests/support/folders.h"

// Runs a command line inside the test's own process. It changes the process's variables, folder and standard streams
// meanwhile, so only the main thread may call it.
namespace sparkd::test {

struct CliResult {
  int status = 0;
  std::string out;
  std::string err;
};

// An empty value stands for a variable that is not set.
using Variables = std::map<std::string, std::string>;

// Returns the values that the variables had before.
inline Variables set_variables(const Variables& variables) {
  Variables before;
  for (const auto& [name, value] : variables) {
    before[name] = platform::environment_variable(name.c_str()).value_or("");
    value.empty() ? ::unsetenv(name.c_str()) : ::setenv(name.c_str(), value.c_str(), 1);
  }
  ::tzset();
  return before;
}

// Puts a file in memory in the place of a standard stream, for as long as it lives.
class Redirect {
 public:
  explicit Redirect(int stream) : stream_(stream), original_(::dup(stream)), file_(::memfd_create("stream", 0)) {
    std::cout.flush();
    ::dup2(file_.get(), stream_);
  }
  Redirect(const Redirect&) = delete;
  Redirect& operator=(const Redirect&) = delete;
  ~Redirect() { ::dup2(original_.get(), stream_); }

  std::string text() const {
    std::cout.flush();
    return must(platform::read_file(fmt::format("/proc/self/fd/{}", file_.get())));
  }

 private:
  int stream_;
  platform::Fd original_;
  platform::Fd file_;
};

// By default the command has an empty home folder, which is also its current folder, and empty input. SPARKD_SOCKET
// names a socket that does not exist, so that no verb finds or starts a real cluster.
inline CliResult run_cli(const core::Strings& words, Variables variables = {}, const Path& folder = {}) {
  const TempFolder home;
  variables.insert(
      {{"HOME", home.path()}, {"SPARKD_SOCKET", home / "sparkd.sock"}, {"HF_ENDPOINT", "http://127.0.0.1:1"}});
  for (const char* name : {"SPARKD_HOST", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_TOKEN"})
    variables.emplace(name, "");
  const Variables variables_before = set_variables(variables);
  const Path folder_before = std::filesystem::current_path();
  std::filesystem::current_path(folder.empty() ? home.path() : folder);
  const Redirect in(STDIN_FILENO);
  const Redirect out(STDOUT_FILENO);
  const Redirect err(STDERR_FILENO);
  const int status = cli::dispatch(cli::all_verbs({}), words);
  std::filesystem::current_path(folder_before);
  set_variables(variables_before);
  return {status, out.text(), err.text()};
}

}  // namespace sparkd::test
