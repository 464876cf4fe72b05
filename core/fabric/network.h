#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/model/host.h"
#include "platform/result.h"

namespace sparkd::core {

using Environment = std::map<std::string, std::string>;

struct RankNetwork {
  std::string address;  // Where the other ranks reach this one.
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
  kPreferRdma,   // They fall back to TCP.
  kSockets,      // The user wants TCP.
};

// For hosts in rank order. They meet on the best subnet that all share: RDMA first, then by speed and MTU; with none,
// at their nodes' own addresses. NCCL gets the RDMA devices that reach the other ranks.
Result<Network> derive_network(const Hosts& hosts, Transport transport = Transport::kRequireRdma);

// Sparks on a switch, addressed as NVIDIA's guide does it, for planning without a cluster.
Hosts ideal_sparks(size_t count);

}  // namespace sparkd::core
