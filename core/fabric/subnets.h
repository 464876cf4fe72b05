#pragma once

#include "core/fabric/topology.h"

// Finds the subnets that reach every host of a group. Pure; any thread.
namespace sparkd::core {

using Subnet = std::vector<LinkEnd>;  // A subnet has one end for each host.

// Returns the fastest subnet, with RDMA if there is one. The result is empty if the hosts share none.
Subnet best_subnet(const Hosts& hosts);

// Returns the subnets that NCCL can use side by side. NCCL pairs the ranks' devices by their order, so the order must
// be the same on every host. A second device on one PCIe link adds no bandwidth.
std::vector<Subnet> rdma_subnets(const Hosts& hosts);

}  // namespace sparkd::core
