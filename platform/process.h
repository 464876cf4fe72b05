#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "platform/files.h"

// Accounts, the environment, other processes and signals. Any thread, unless a comment says otherwise.
namespace sparkd::platform {

struct Account {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  Path home;
  std::vector<gid_t> groups;
  std::string shell;
};
// The home folder is $HOME where that is set.
Account own_account();
Result<Account> find_account(const std::string& name);

// An empty variable counts as unset.
std::optional<std::string> environment_variable(const char* name);
// Returns each variable as NAME=VALUE.
std::vector<std::string> environment();
std::string host_name();
std::string boot_id();

struct ProcessInfo {
  pid_t pid = 0;
  pid_t parent = 0;
  pid_t session = 0;
  uint64_t start_ticks = 0;  // With the boot id and the pid, this names a process for good.
  bool zombie = false;
  bool stopped = false;
  std::string name;
  std::chrono::milliseconds cpu{};  // The CPU time includes that of the children that the process has waited for.
  uint64_t resident_bytes = 0;
};
std::optional<ProcessInfo> process_info(pid_t pid);
std::vector<ProcessInfo> all_processes();
// Moves the roots and their descendants out of `processes`, parents first.
std::vector<ProcessInfo> take_process_trees(std::vector<ProcessInfo>& processes, std::vector<pid_t> roots);
// Returns a descriptor that becomes readable when the process exits. The descriptor is unset if the process has already
// exited, or if its pid now names another.
Fd open_process(pid_t pid, uint64_t start_ticks);
void signal_process(const Fd& process, int signal);

// Names this very program, even after its file was replaced.
inline constexpr const char* kOwnProgram = "/proc/self/exe";

struct Spawn {
  std::string program;
  std::vector<std::string> arguments;  // The arguments start with argv[0].
  std::vector<std::string> environment;
  Path folder = "/";
  int input = -1;   // -1 means /dev/null.
  int output = -1;  // Standard output and error. -1 means /dev/null.
  std::optional<Account> account;
  // A detached process has its own session and is not our child, so it outlives us and never becomes our zombie.
  bool detach = false;
  int errors = -1;           // Standard error, if it is not to go with the output.
  bool own_session = false;  // The new session takes its input as the controlling terminal, if that is one.
};
// The process starts with default signal handling and no descriptor of ours but those named.
Result<pid_t> spawn(const Spawn& request);

// Describes the start of a program from the PATH, in the current folder. As for env(1), NAME=VALUE words may come
// first.
Spawn from_path(const std::vector<std::string>& words, int input, int output);

// Exit statuses, as a shell gives them.
inline constexpr int kTimedOut = 124;  // timeout(1) gives this status.
inline constexpr int kNotFound = 127;
inline constexpr int kSignalled = 128;  // The signal's number is added.
int shell_status(int wait_status);

// Runs a program as `from_path` describes it, and waits for its status. `output` gets its standard output and error.
Result<int> run_program(const std::vector<std::string>& words, int output);

// Replaces this process with a program from the PATH, with more variables. Returns only an error.
Result<> become(const std::vector<std::string>& words, const std::map<std::string, std::string>& variables);

struct CapturedOutput {
  int status = 0;
  std::string output;
};
Result<CapturedOutput> run_captured(const std::vector<std::string>& words);

// Call before any thread starts: it blocks SIGINT, SIGTERM and SIGHUP for wait_for_termination, and ignores SIGPIPE.
void hold_termination_signals();
void wait_for_termination();
bool poll_termination(std::chrono::milliseconds timeout);

}  // namespace sparkd::platform
