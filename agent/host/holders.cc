#include "agent/host/holders.h"

#include <map>

#include <re2/re2.h>

#include "agent/docker/json.h"
#include "core/text/sizes.h"
#include "core/text/text.h"
#include "platform/net.h"
#include "platform/process.h"

namespace sparkd::agent {
namespace {

std::string container_of(const std::string& process) {
  static const RE2 id(R"((?:docker[-/])([0-9a-f]{64})(?:\.scope)?\n)");
  std::string found;
  RE2::PartialMatch(platform::read_file(fmt::format("/proc/{}/cgroup", process)).value_or(""), id, &found);
  return found;
}

std::string name_of(DockerApi& docker, const platform::ProcessInfo& process) {
  const std::string container = container_of(std::to_string(process.pid));
  if (container.empty() || container == container_of("self"))
    return fmt::format("the process {}, pid {}", core::printable(process.name), process.pid);
  const auto reply = docker.send({.url = "/containers/" + container + "/json", .timeout = std::chrono::seconds(1)});
  const std::string name = reply && reply->ok() ? text_at(parse_json(reply->body), "/Name") : "";
  return "the container " + (name.empty() ? container.substr(0, 12) : name.substr(1));
}

}  // namespace

std::vector<v1::MemoryHolder> find_memory_holders(DockerApi& docker, const std::vector<pid_t>& ours,
                                                  const std::vector<GpuProcess>& on_gpu) {
  constexpr uint64_t kWorthNaming = 256 * core::kMiB;
  constexpr size_t kMostNamed = 3;
  std::vector<platform::ProcessInfo> processes = platform::all_processes();
  platform::take_families(processes, ours);
  std::map<std::string, uint64_t> sums;
  for (const platform::ProcessInfo& process : processes) {
    uint64_t bytes = process.resident_bytes;
    for (const GpuProcess& it : on_gpu) {
      if (!it.lineage.empty() && it.lineage.front() == process.pid) bytes += it.bytes.value_or(0);
    }
    if (bytes >= kWorthNaming) sums[name_of(docker, process)] += bytes;
  }
  std::vector<v1::MemoryHolder> holders;
  for (const auto& [name, bytes] : sums) {
    holders.emplace_back().set_name(name);
    holders.back().set_bytes(bytes);
  }
  std::ranges::sort(holders, std::greater(), &v1::MemoryHolder::bytes);
  holders.resize(std::min(holders.size(), kMostNamed));
  return holders;
}

std::string find_port_holder(DockerApi& docker, uint16_t port) {
  const core::Strings sockets = platform::listening_sockets(port);
  for (const platform::ProcessInfo& process : platform::all_processes()) {
    const Path folder = fmt::format("/proc/{}/fd", process.pid);
    for (const std::string& number : platform::list_folder(folder)) {
      std::error_code gone;
      if (core::has(sockets, std::filesystem::read_symlink(folder / number, gone).native()))
        return name_of(docker, process);
    }
  }
  return {};
}

}  // namespace sparkd::agent
