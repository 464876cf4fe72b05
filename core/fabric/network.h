#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/text.h"
#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

using Environment = std::map<std::string, std::string>;

// A node as the planner sees it.
struct Host {
  std::string name;
  v1::Inventory inventory;
};

// Whether `name` is the node's name or one of its addresses.
bool is_called(const Host& host, std::string_view name);

inline bool is_spark(const v1::Inventory& node) {
  return contains(node.gpu_model(), "GB10");
}

struct RankNetwork {
  std::string address;  // Where the other ranks reach this one.
  Environment env;
};

struct Network {
  std::vector<RankNetwork> ranks;
  std::string description;
  Strings warnings;
};

// Chooses the best subnet that all hosts share: RDMA first, then by speed and MTU. With none, the ranks use their
// nodes' own addresses.
Result<Network> derive_network(const std::vector<Host>& hosts);

// Sparks on a switch, addressed as NVIDIA's guide does it, for planning without a cluster.
std::vector<Host> ideal_sparks(size_t count);

}  // namespace sparkd::core
