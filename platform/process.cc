#include "platform/process.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <sstream>

namespace sparkd::platform {
namespace {

Account to_account(const passwd& entry) {
  Account account{entry.pw_name, entry.pw_uid, entry.pw_gid, entry.pw_dir, std::vector<gid_t>(1024), entry.pw_shell};
  int count = static_cast<int>(account.groups.size());
  if (::getgrouplist(entry.pw_name, entry.pw_gid, account.groups.data(), &count) < 0) count = 0;
  account.groups.resize(static_cast<size_t>(count));
  return account;
}

std::vector<char*> pointers(const std::vector<std::string>& strings) {
  std::vector<char*> result;
  result.reserve(strings.size() + 1);
  for (const std::string& text : strings) result.push_back(const_cast<char*>(text.c_str()));
  result.push_back(nullptr);
  return result;
}

// The child tells its parent first its pid, and then an errno if it could not run the program.
void report_to_parent(int pipe, int value) {
  [[maybe_unused]] const ssize_t written = ::write(pipe, &value, sizeof value);
}

// Runs between fork and exec, in a copy of a threaded process: system calls only.
[[noreturn]] void exec_child(const Spawn& request, char* const* argv, char* const* envp, int report) {
  if (request.detach) {
    ::setsid();
    const pid_t pid = ::_Fork();
    if (pid != 0) ::_exit(pid < 0 ? 1 : 0);
    ::setsid();
  }
  report_to_parent(report, ::getpid());
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  for (int number = 1; number < NSIG; ++number) (void)::signal(number, SIG_DFL);
  ::umask(022);
  const int null = ::open("/dev/null", O_RDWR);
  const int output = request.output < 0 ? null : request.output;
  bool ok = ::dup2(request.input < 0 ? null : request.input, 0) == 0 && ::dup2(output, 1) == 1 &&
            ::dup2(request.errors < 0 ? output : request.errors, 2) == 2;
  if (request.own_session && ::setsid() > 0) ::ioctl(0, TIOCSCTTY, 0);
  if (const auto& user = request.account; ok && user && user->uid != ::geteuid()) {
    ok = ::setgroups(user->groups.size(), user->groups.data()) == 0 && ::setgid(user->gid) == 0 &&
         ::setuid(user->uid) == 0;
  }
  if (ok && ::chdir(request.folder.c_str()) == 0) {
    ::close_range(3, ~0U, CLOSE_RANGE_CLOEXEC);
    ::execve(request.program.c_str(), argv, envp);
  }
  report_to_parent(report, errno);
  ::_exit(kNotFound);
}

sigset_t termination_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGINT);
  ::sigaddset(&signals, SIGTERM);
  // A blocked signal would arrive even though nohup has had it ignored.
  if (struct sigaction now{}; ::sigaction(SIGHUP, nullptr, &now) == 0 && now.sa_handler != SIG_IGN)
    ::sigaddset(&signals, SIGHUP);
  return signals;
}

}  // namespace

Account own_account() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer{};
  ::getpwuid_r(::geteuid(), &entry, buffer.data(), buffer.size(), &found);
  Account account =
      found != nullptr ? to_account(entry) : Account{std::to_string(::geteuid()), ::geteuid(), ::getegid(), "/"};
  if (const auto home = environment_variable("HOME")) account.home = *home;
  return account;
}

Result<Account> find_account(const std::string& name) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> buffer{};
  ::getpwnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr) return bad_input(fmt::format("there is no user `{}`", name), "name a user of this machine");
  return to_account(entry);
}

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == 0) return std::nullopt;
  return value;
}

std::vector<std::string> environment() {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) entries.emplace_back(*entry);
  return entries;
}

std::string host_name() {
  return read_attribute("/proc/sys/kernel/hostname");
}

std::string boot_id() {
  return read_attribute("/proc/sys/kernel/random/boot_id");
}

std::optional<ProcessInfo> process_info(pid_t pid) {
  const std::string stat = read_file(fmt::format("/proc/{}/stat", pid)).value_or("");
  const size_t name_end = stat.rfind(')');  // The name may hold anything, brackets too.
  if (name_end == std::string::npos) return std::nullopt;
  std::istringstream fields(stat.substr(name_end + 1));
  ProcessInfo info{.pid = pid};
  std::string state;
  std::string skipped;
  fields >> state >> info.parent >> skipped >> info.session;
  int64_t ticks = 0;
  for (int field = 7; field < 22; ++field) {
    fields >> skipped;
    if (field >= 14 && field <= 17) ticks += std::strtoll(skipped.c_str(), nullptr, 10);
  }
  if (!(fields >> info.start_ticks >> skipped >> info.resident_bytes)) return std::nullopt;
  info.resident_bytes *= static_cast<uint64_t>(::sysconf(_SC_PAGESIZE));
  info.cpu = std::chrono::milliseconds(ticks * 1000 / ::sysconf(_SC_CLK_TCK));
  info.name = stat.substr(stat.find('(') + 1, name_end - stat.find('(') - 1);
  info.stopped = state == "T" || state == "t";
  info.zombie = state == "Z";
  return info;
}

std::vector<ProcessInfo> all_processes() {
  std::vector<ProcessInfo> processes;
  for (const std::string& name : list_folder("/proc")) {
    if (name.find_first_not_of("0123456789") != std::string::npos) continue;
    if (const auto info = process_info(std::stoi(name))) processes.push_back(*info);
  }
  return processes;
}

std::vector<ProcessInfo> take_process_trees(std::vector<ProcessInfo>& processes, std::vector<pid_t> roots) {
  std::vector<ProcessInfo> tree;
  for (size_t known = 0; known != roots.size();) {
    known = roots.size();
    std::erase_if(processes, [&](const ProcessInfo& it) {
      const auto is_in_tree = [&](pid_t pid) { return pid > 0 && (pid == it.pid || pid == it.parent); };
      if (std::ranges::none_of(roots, is_in_tree)) return false;
      roots.push_back(it.pid);
      tree.push_back(it);
      return true;
    });
  }
  return tree;
}

Fd open_process(pid_t pid, uint64_t start_ticks) {
  Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  const auto info = process_info(pid);
  if (!info || info->start_ticks != start_ticks || info->zombie) return {};
  return process;
}

void signal_process(const Fd& process, int signal) {
  ::syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0);
}

Result<pid_t> spawn(const Spawn& request) {
  const std::vector<char*> argv = pointers(request.arguments);
  const std::vector<char*> envp = pointers(request.environment);
  auto [reader, writer] = TRY(make_pipe());
  const pid_t child = ::_Fork();
  if (child == 0) exec_child(request, argv.data(), envp.data(), writer.get());
  writer = Fd();
  if (child < 0) return system_failure("start a process");

  pid_t pid = 0;
  int error = EAGAIN;
  const bool started =
      ::read(reader.get(), &pid, sizeof pid) == sizeof pid && ::read(reader.get(), &error, sizeof error) == 0;
  if (request.detach || !started) ::waitpid(child, nullptr, 0);
  if (started) return pid;
  errno = error;
  return system_failure(fmt::format("start {} in {}", request.arguments.front(), request.folder.native()));
}

Spawn from_path(const std::vector<std::string>& words, int input, int output) {
  Spawn request{"/usr/bin/env", {"env"}, environment(), ".", input, output};
  request.arguments.insert(request.arguments.end(), words.begin(), words.end());
  return request;
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? kSignalled + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

Result<int> run_program(const std::vector<std::string>& words, int output) {
  const pid_t child = TRY(spawn(from_path(words, -1, output)));
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) return system_failure("wait for a program");
  }
  return shell_status(status);
}

Result<> become(const std::vector<std::string>& words, const std::map<std::string, std::string>& variables) {
  std::vector<std::string> all = environment();
  std::erase_if(all, [&](const std::string& it) { return variables.contains(it.substr(0, it.find('='))); });
  for (const auto& [name, value] : variables) all.push_back(fmt::format("{}={}", name, value));
  (void)::signal(SIGPIPE, SIG_DFL);
  ::close_range(3, ~0U, CLOSE_RANGE_CLOEXEC);
  ::execvpe(words.front().c_str(), pointers(words).data(), pointers(all).data());
  return system_failure("start the program", words.front());
}

Result<CapturedOutput> run_captured(const std::vector<std::string>& words) {
  const Fd output(::memfd_create("output", MFD_CLOEXEC));
  if (!output) return system_failure("make a buffer");
  const int status = TRY(run_program(words, output.get()));
  return CapturedOutput{status, read_from_start(output)};
}

void hold_termination_signals() {
  const sigset_t signals = termination_signals();
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  (void)::signal(SIGPIPE, SIG_IGN);
}

bool poll_termination(std::chrono::milliseconds timeout) {
  const sigset_t signals = termination_signals();
  const timespec span{timeout.count() / 1000, (timeout.count() % 1000) * 1'000'000};
  return ::sigtimedwait(&signals, nullptr, &span) > 0;
}

void wait_for_termination() {
  const sigset_t signals = termination_signals();
  int received = 0;
  ::sigwait(&signals, &received);
}

}  // namespace sparkd::platform
