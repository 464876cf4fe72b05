#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/model/host.h"
#include "platform/result.h"

// Derives each rank's address and NCCL variables from the nodes' interfaces. Pure; any thread.
namespace sparkd::core {

using Environment = std::map<std::string, std::string>;

struct RankNetwork {
  std::string address;  // The address at which the other ranks reach this one.
  Environment env;
};

struct Network {
  std::vector<RankNetwork> ranks;
  std::string description;
  Strings warnings;
  v1::FabricUse use;
};

enum class Transport : unsigned char {
  kRequireRdma,  // Nodes that all have RDMA links are refused if one is missing between them.
  kPreferRdma,   // A missing RDMA link means TCP.
  kSockets,      // The user wants TCP.
};

// Derives the network for hosts in rank order. The ranks meet on the best subnet that all share: RDMA first, then by
// speed and MTU. With none, they use their nodes' own addresses. NCCL gets the RDMA devices that reach the other ranks.
Result<Network> derive_network(const Hosts& hosts, Transport transport = Transport::kRequireRdma);

// Returns the names of the leading hosts that RDMA joins: one pair of two, say. It keeps two in any case.
Strings spanned_nodes(Hosts hosts);

// Returns Sparks on a switch, addressed as in NVIDIA's guide, for planning without a cluster.
Hosts ideal_sparks(size_t count);

}  // namespace sparkd::core
