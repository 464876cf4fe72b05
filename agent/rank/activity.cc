#include "agent/rank/activity.h"

#include <sys/stat.h>
#include <unistd.h>

#include "core/text/text.h"
#include "platform/process.h"
#include "platform/sockets.h"

namespace sparkd::agent {

core::WorkSample read_work(pid_t root) {
  std::vector<platform::ProcessInfo> processes = platform::all_processes();
  core::WorkSample sample;
  for (const platform::ProcessInfo& process : platform::take_process_trees(processes, {root})) {
    sample.cpu += process.cpu;
    sample.memory_bytes += process.resident_bytes;
    sample.frozen = sample.frozen || process.stopped;
    if (process.pid == root) continue;  // A local rank's shim writes the log, which a hung engine may flood.
    const core::Strings words =
        core::words_of(platform::read_file(fmt::format("/proc/{}/io", process.pid)).value_or(""));
    for (size_t at = 0; at + 1 < words.size(); at += 2) {
      const auto bytes = static_cast<uint64_t>(core::to_integer(words[at + 1]).value_or(0));
      if (words[at] == "rchar:") sample.read_bytes += bytes;
      if (words[at] == "read_bytes:" || words[at] == "write_bytes:") sample.disk_bytes += bytes;
    }
  }
  return sample;
}

CacheState read_caches(const std::vector<Path>& folders) {
  namespace fs = std::filesystem;
  constexpr uint64_t kMaxEntries = 200'000;
  CacheState state;
  uint64_t entries = 0;
  for (const Path& folder : folders) {
    std::error_code gone;
    for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, gone), end;
         !gone && entry != end && ++entries <= kMaxEntries; entry.increment(gone)) {
      struct stat info{};
      if (::lstat(entry->path().c_str(), &info) != 0 || !S_ISREG(info.st_mode)) continue;
      // A log there grows whether anything is compiled or not.
      if (entry->path().extension() == ".log") continue;
      const int64_t changed = (info.st_mtim.tv_sec * 1'000'000'000) + info.st_mtim.tv_nsec;
      ++state.files;
      state.fingerprint += static_cast<uint64_t>(changed) + static_cast<uint64_t>(info.st_size);
      state.newest_unix_ns = std::max(state.newest_unix_ns, changed);
    }
  }
  return state;
}

Result<core::ClientSockets> read_clients(uint32_t port) {
  std::set<uint64_t> own = platform::sockets_of(::getpid());
  const std::vector<platform::TcpSocket> all = TRY(platform::tcp_connections());
  own.merge(platform::sockets_of(::getpid()));
  std::set<uint16_t> own_ports;
  for (const platform::TcpSocket& it : all) {
    if (it.peer_port == port && own.contains(it.inode)) own_ports.insert(it.port);
  }
  core::ClientSockets clients;
  for (const platform::TcpSocket& it : all) {
    if (it.port == port && !own_ports.contains(it.peer_port))
      clients[it.id] = {it.sent_bytes, it.sent_segments, it.received_segments, it.received_last, it.backed_up};
  }
  return clients;
}

}  // namespace sparkd::agent
