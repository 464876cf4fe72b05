#pragma once

#include "core/fabric/network.h"
#include "core/fabric/topology.h"

namespace sparkd::core {

// How hosts in rank order can use RDMA.
struct RdmaPlan {
  std::string shape;  // pair, switch, mesh or ring.
  std::vector<Rail> rails;
  Environment env;  // For every rank.
  Strings warnings;

  // In PCI order.
  std::vector<const v1::Interface*> interfaces_of(const Hosts& hosts, size_t rank) const;
};

// The error names the link that is missing.
Result<RdmaPlan> plan_rdma(const Hosts& hosts);
// Whether each host has an RDMA link to some other.
bool all_have_rdma_links(const Hosts& hosts);

}  // namespace sparkd::core
