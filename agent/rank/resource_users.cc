#include "agent/rank/resource_users.h"

#include <map>

#include "core/text/sizes.h"
#include "core/text/text.h"
#include "platform/net.h"
#include "platform/process.h"

namespace sparkd::agent {
namespace {

std::string name_of(ContainerRuntime& containers, const platform::ProcessInfo& process) {
  const std::string container = containers.container_of(process.pid);
  return container.empty() ? fmt::format("the process {}, pid {}", core::printable(process.name), process.pid)
                           : "the container " + container;
}

}  // namespace

std::vector<v1::MemoryHolder> find_memory_users(ContainerRuntime& containers, const std::vector<pid_t>& ours,
                                                const std::vector<GpuProcess>& on_gpu) {
  constexpr uint64_t kMinBytes = 256 * core::kMiB;
  constexpr size_t kMaxNamed = 3;
  std::vector<platform::ProcessInfo> processes = platform::all_processes();
  platform::take_process_trees(processes, ours);
  std::map<std::string, uint64_t> sums;
  for (const platform::ProcessInfo& process : processes) {
    uint64_t bytes = process.resident_bytes;
    for (const GpuProcess& it : on_gpu) {
      if (!it.lineage.empty() && it.lineage.front() == process.pid) bytes += it.bytes.value_or(0);
    }
    if (bytes >= kMinBytes) sums[name_of(containers, process)] += bytes;
  }
  std::vector<v1::MemoryHolder> users;
  for (const auto& [name, bytes] : sums) {
    users.emplace_back().set_name(name);
    users.back().set_bytes(bytes);
  }
  std::ranges::sort(users, std::greater(), &v1::MemoryHolder::bytes);
  users.resize(std::min(users.size(), kMaxNamed));
  return users;
}

std::string find_port_user(ContainerRuntime& containers, uint16_t port) {
  const core::Strings sockets = platform::listening_sockets(port);
  for (const platform::ProcessInfo& process : platform::all_processes()) {
    const Path folder = fmt::format("/proc/{}/fd", process.pid);
    for (const std::string& number : platform::list_folder(folder)) {
      std::error_code gone;
      if (core::has(sockets, std::filesystem::read_symlink(folder / number, gone).native()))
        return name_of(containers, process);
    }
  }
  return {};
}

}  // namespace sparkd::agent
