#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/text/text.h"
#include "sparkd/v1/model.pb.h"

// The nftables rules that close a node's ranks to other hosts.
namespace sparkd::core {

// A rule matches a socket by the cgroup that it was made in. So it covers each port from the moment that the rank
// opens it, and none that another program has, whether or not the agent runs.
struct FirewalledRank {
  std::string cgroup;                // As nft finds it, from /sys/fs/cgroup.
  uint32_t level = 0;                // Its depth in the hierarchy.
  std::set<uint32_t> earlier_ports;  // That the rank listens on with sockets from before it had the cgroup.
  v1::PortFilter filter;
};

// A script for `nft -f`, which replaces the table in one step. With no ranks, it deletes the table. `bridges` are the
// interfaces of the node's containers.
std::string firewall_rules(const std::string& table, const std::vector<FirewalledRank>& ranks, const Strings& bridges);

}  // namespace sparkd::core
