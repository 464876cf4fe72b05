#pragma once

#include "core/fabric/network.h"
#include "core/fabric/topology.h"

// Chooses the RDMA links and NCCL settings for a pair, switch, mesh or ring. Pure; any thread.
namespace sparkd::core {

// How hosts in rank order can use RDMA.
struct RdmaPlan {
  std::string shape;  // One of pair, switch, mesh and ring.
  std::vector<Rail> rails;
  Environment env;  // Every rank gets these variables.
  Strings warnings;

  // Returns the interfaces that a rank uses, in PCI order.
  std::vector<const v1::Interface*> interfaces_of(const Hosts& hosts, size_t rank) const;
};

// The error names the link that is missing.
Result<RdmaPlan> plan_rdma(const Hosts& hosts);
// Returns whether each host has an RDMA link to some other host.
bool all_have_rdma_links(const Hosts& hosts);

}  // namespace sparkd::core
