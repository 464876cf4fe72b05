#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/text/text.h"
#include "sparkd/v1/model.pb.h"

// Writes the nftables rules that close a node's ranks to other hosts. Pure; any thread.
namespace sparkd::core {

// A rule matches a socket by the cgroup that it was made in. So it covers each port from the moment that the rank
// opens it, and none that another program has, whether or not the agent runs.
struct FirewalledRank {
  std::string cgroup;                // The cgroup's path, relative to /sys/fs/cgroup.
  uint32_t level = 0;                // The cgroup's depth in the hierarchy.
  uint64_t id = 0;                   // The cgroup's id. A container that starts again has the same path and a new id.
  std::set<uint16_t> earlier_ports;  // The ports that the rank opened before it had the cgroup.
  std::set<uint16_t> planned_ports;
  v1::PortFilter filter;
};

// The ports that something listens on, each with the ids of the listeners' cgroups.
using Listeners = std::map<uint16_t, std::set<uint64_t>>;

// Returns a script for `nft -f` that replaces the table in one step, or deletes it if there are no ranks. `bridges` are
// the interfaces of the node's containers. Equal scripts give equal rules.
std::string firewall_rules(const std::string& table, const std::vector<FirewalledRank>& ranks,
                           const Listeners& listeners, const Strings& bridges);

}  // namespace sparkd::core
