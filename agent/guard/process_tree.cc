#include "agent/guard/process_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <csignal>
#include <span>
#include <string_view>

#include "platform/fd.h"

namespace sparkd::agent {
namespace {

struct ProcessEntry {
  pid_t pid;
  pid_t parent;
};

pid_t number_in(std::string_view text) {
  pid_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

pid_t parent_of(int proc, std::string_view pid) {
  constexpr std::string_view kFile = "/stat";
  std::array<char, 32> path{};
  std::array<char, 256> buffer{};
  std::ranges::copy(kFile, std::ranges::copy(pid.substr(0, 16), path.begin()).out);
  const platform::Fd file(::openat(proc, path.data(), O_RDONLY | O_CLOEXEC));
  const std::string_view stat(buffer.data(), std::max<ssize_t>(0, ::read(file.get(), buffer.data(), buffer.size())));
  const size_t name_end = stat.rfind(')');  // A blank, the state and a blank follow.
  return name_end != std::string_view::npos && name_end + 4 < stat.size() ? number_in(stat.substr(name_end + 4)) : 0;
}

size_t list_processes(std::span<ProcessEntry> processes) {
  const platform::Fd proc(::open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  alignas(dirent64) std::array<char, 8192> buffer{};
  size_t count = 0;
  for (ssize_t filled = 0; (filled = ::getdents64(proc.get(), buffer.data(), buffer.size())) > 0;) {
    for (ssize_t at = 0; at < filled && count < processes.size();) {
      const auto* entry = reinterpret_cast<const dirent64*>(buffer.data() + at);
      if (const pid_t pid = number_in(entry->d_name); pid > 0)
        processes[count++] = {pid, parent_of(proc.get(), entry->d_name)};
      at += entry->d_reclen;
    }
  }
  return count;
}

}  // namespace

void signal_descendants_of(pid_t root, int signal, uint32_t mark) {
  static std::array<ProcessEntry, 32768> all;
  all.fill({});  // Touches every page, so that all are locked from the first call on.
  const size_t count = list_processes(all);
  // Descendants are swapped to the front, and each is then searched for its own children.
  size_t family = 0;
  pid_t parent = root;
  for (size_t next = 0;; parent = all[next++].pid) {
    for (size_t at = family; at < count; ++at) {
      if (all[at].parent != parent) continue;
      ::kill(all[at].pid, signal);
      std::swap(all[at], all[family++]);
    }
    if (next == family) break;
  }
  for (size_t at = family; at < count && mark != 0; ++at) {
    if (rlimit limit{}; ::prlimit(all[at].pid, RLIMIT_LOCKS, nullptr, &limit) == 0 && limit.rlim_max == mark)
      ::kill(all[at].pid, signal);
  }
}

}  // namespace sparkd::agent
