#include "core/fabric/arrangement.h"

#include <numeric>

#include "core/fabric/topology.h"

namespace sparkd::core {
namespace {

using Indices = std::vector<size_t>;
// Lists for each host the hosts that it reaches, in the order of its ports.
using Graph = std::vector<Indices>;

Graph graph_of(const Hosts& hosts, bool rdma) {
  Graph graph(hosts.size());
  for (size_t near = 0; near < hosts.size(); ++near) {
    std::vector<std::pair<std::string, size_t>> by_port;
    for (size_t far = 0; far < hosts.size(); ++far) {
      const std::vector<Rail> rails = far != near ? rails_between(hosts, near, far) : std::vector<Rail>();
      const auto usable = std::ranges::find_if(rails, [&](const Rail& it) { return it.rdma || !rdma; });
      if (usable == rails.end()) continue;
      const std::string& pci = usable->near.interface->pci_address();
      by_port.emplace_back(pci.substr(pci.find(':') + 1), far);
    }
    std::ranges::sort(by_port);
    for (const auto& [port, far] : by_port) graph[near].push_back(far);
  }
  return graph;
}

// Searches depth first. `steps_left` bounds the search in a large and dense graph.
bool extend(const Graph& graph, Indices& group, size_t count, bool as_ring, int& steps_left) {
  if (group.size() == count) return has(graph[group.back()], group.front());
  Indices next = graph[group.back()];
  if (!as_ring) std::ranges::sort(next);
  for (const size_t host : next) {
    const auto reaches = [&](size_t member) { return has(graph[member], host); };
    if (has(group, host) || (!as_ring && (host < group.back() || !std::ranges::all_of(group, reaches)))) continue;
    if (--steps_left < 0) return false;
    group.push_back(host);
    if (extend(graph, group, count, as_ring, steps_left)) return true;
    group.pop_back();
  }
  return false;
}

Indices grow(const Graph& graph, size_t first, size_t count, bool as_ring) {
  Indices group{first};
  int steps_left = 2000;
  return extend(graph, group, count, as_ring, steps_left) ? group : Indices();
}

}  // namespace

Indices choose_cabled(const Hosts& hosts, size_t count) {
  for (const bool rdma : {true, false}) {
    const Graph graph = graph_of(hosts, rdma);
    for (const bool as_ring : {false, true}) {
      for (size_t first = 0; first < hosts.size() && (rdma || !as_ring); ++first) {
        Indices group = grow(graph, first, count, as_ring);
        std::ranges::sort(group);
        if (!group.empty()) return group;
      }
    }
  }
  return {};
}

Indices rank_order(const Hosts& hosts) {
  Indices order =
      hosts.size() > 2 && shape_of(hosts) != "switch" ? grow(graph_of(hosts, true), 0, hosts.size(), true) : Indices();
  if (!order.empty()) return order;
  order.resize(hosts.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

bool are_out_of_order(const Hosts& hosts) {
  if (std::ranges::is_sorted(rank_order(hosts))) return false;
  const Graph graph = graph_of(hosts, true);
  for (size_t host = 0; host < hosts.size(); ++host) {
    if (!has(graph[host], (host + 1) % hosts.size())) return true;
  }
  return false;
}

}  // namespace sparkd::core
