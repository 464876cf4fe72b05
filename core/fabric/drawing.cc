#include "core/fabric/drawing.h"

#include "core/fabric/arrangement.h"
#include "core/fabric/link_speed.h"
#include "core/fabric/nccl_probe.h"

namespace sparkd::core {
namespace {

std::string twin_text(const v1::Interface& twin) {
  const Strings addresses = cidrs_of(twin);
  return fmt::format("{:14} {:18} {:9} MTU {:<5} {}", twin.name(),
                     addresses.empty() ? "no address" : join(addresses, " "),
                     twin.speed_mbps() > 0 ? bit_rate_text(twin.speed_mbps() * 1e6) : "", twin.mtu(),
                     twin.rdma_device().empty() ? "no RDMA" : twin.rdma_device());
}

// A bracket down the left side joins the ports.
void draw_cable(const Hosts& hosts, const Cable& cable, Strings& lines) {
  const size_t count = cable.ports.size();
  lines.push_back(count == 1
                      ? "A port that leads to no other node:"
                      : fmt::format("A {}, {}:", count == 2 ? "cable" : "switch",
                                    cable.confirmed ? "confirmed by the agents' frames" : "by its addresses only"));
  const size_t widest = std::ranges::max(hosts, {}, [](const Host& it) { return it.name.size(); }).name.size();
  for (size_t index = 0; index < count; ++index) {
    const Port& port = cable.ports[index];
    const bool last = index + 1 == count;
    for (const v1::Interface* twin : port.twins) {
      const bool first = twin == port.twins.front();
      const char* bracket = !first ? (last ? "  " : "│ ") : count == 1 ? " ─" : index == 0 ? "┌─" : last ? "└─" : "├─";
      lines.push_back(
          fmt::format("  {} {:{}}  {}", bracket, first ? hosts[port.host].name : "", widest, twin_text(*twin)));
    }
  }
}

void draw_outline(const Hosts& hosts, const std::string& shape, Strings& lines) {
  Strings names;
  for (const Host& host : hosts) names.push_back(host.name);
  if (shape == "pair") lines.push_back("  " + join(names, " ─── "));
  if (shape != "ring" && (shape != "mesh" || hosts.size() != 3)) return;
  lines.push_back(fmt::format("  ┌─ {} ─┐", join(names, " ─── ")));
  lines.push_back(fmt::format("  └{:─<{}}┘", "", join(names, "     ").size() + 4));
}

}  // namespace

Hosts hosts_in_rank_order(const v1::ClusterStatus& status) {
  const Hosts online = online_hosts(status);
  Hosts ordered;
  for (const size_t host : rank_order(online)) ordered.push_back(online[host]);
  return ordered;
}

std::string describe(const v1::LinkResult& result) {
  Strings parts;
  if (result.has_tcp_bits_per_second()) parts.push_back("TCP " + bit_rate_text(result.tcp_bits_per_second()));
  if (result.has_rdma_bits_per_second()) parts.push_back("RDMA " + bit_rate_text(result.rdma_bits_per_second()));
  if (result.has_rdma_latency_seconds()) parts.push_back(fmt::format("{:.2f} µs", result.rdma_latency_seconds() * 1e6));
  if (is_slow(result))
    parts.push_back("SLOW: it should carry about " + bit_rate_text(result.expected_bits_per_second()));
  if (!result.error().empty()) parts.push_back("FAILED: " + result.error());
  if (!result.note().empty()) parts.push_back(result.note());
  return fmt::format("{}:{} -> {}:{}  {}", result.node(), result.interface(), result.peer(), result.peer_interface(),
                     join(parts, ", "));
}

std::string draw_fabric(const v1::ClusterStatus& status) {
  const Hosts hosts = hosts_in_rank_order(status);
  const std::string shape = shape_of(hosts);
  Strings lines{fmt::format("Topology: {}, with {} online", shape, count_of(hosts.size(), "node"))};
  draw_outline(hosts, shape, lines);
  for (const Cable& cable : find_cables(hosts)) {
    lines.emplace_back();
    draw_cable(hosts, cable, lines);
  }
  if (hosts.size() > 1) {
    const Result<Network> network = derive_network(hosts);
    lines.emplace_back();
    lines.push_back(network ? fmt::format("Ranks on all nodes would use {}, and meet at {}.", network->description,
                                          network->ranks.front().address)
                            : fmt::format("Ranks on all nodes would be refused: {}.", one_line(network.error())));
    for (const std::string& warning : network ? network->warnings : Strings()) lines.push_back("  ! " + warning);
  }
  Strings measured;
  for (const v1::NodeStatus& node : status.nodes()) {
    if (!node.online()) lines.push_back(node.name() + " is offline, and left out.");
    for (const v1::LinkResult& result : node.link_results()) measured.push_back("  " + describe(result));
    for (const v1::ProbeRecord& record : node.probes())
      measured.push_back(fmt::format("  The NCCL probe on {} {}",
                                     join({record.nodes().begin(), record.nodes().end()}, ", "), describe(record)));
  }
  if (!measured.empty()) lines.push_back("\nMeasured since the links last changed:\n" + join(measured, "\n"));
  return join(lines, "\n");
}

}  // namespace sparkd::core
