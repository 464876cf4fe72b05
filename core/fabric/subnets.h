#pragma once

#include "core/fabric/topology.h"

// The subnets that reach every host of a group.
namespace sparkd::core {

using Subnet = std::vector<LinkEnd>;  // By host.

// The fastest, with RDMA if there is one. Empty if there is none.
Subnet best_subnet(const Hosts& hosts);

// Those that NCCL can use side by side. It pairs the ranks' devices by their order, so that must be the same on every
// host; and a second device on one PCIe link adds no bandwidth.
std::vector<Subnet> rdma_subnets(const Hosts& hosts);

}  // namespace sparkd::core
