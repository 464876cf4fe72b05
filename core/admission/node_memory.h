#pragma once

#include <optional>
#include <string>

#include "core/model/cluster.h"

// How much memory a node has for a rank.
namespace sparkd::core {

// What the rank's engine will take of the node's memory by its fraction. 0 where that is not known, or is a GPU's own.
uint64_t reserved_memory(const NodeView& node, const v1::Demand& demand, bool uses_gpu);

struct NodeMemory {
  uint64_t total = 0;
  uint64_t available = 0;
  uint64_t floor = 0;
  uint64_t replaced = 0;            // Held by earlier ranks of the same deployment, which go first.
  bool replaced_known = true;       // Otherwise they may hold more.
  uint64_t reserved_by_others = 0;  // Of other deployments that are still to take it.
  std::string holders;              // Those deployments and the node's largest other users, in words.
};
// Nothing where the node does not say, or its GPUs have memory of their own.
std::optional<NodeMemory> node_memory(const Cluster& cluster, const std::string& node, const std::string& workload,
                                      const v1::Supervision& supervision);

// The most that one of the group's ranks is known to need, from what they have held and from the weights. 0 is unknown.
uint64_t footprint(const Cluster& cluster, const v1::Group& group, const v1::ModelFacts& model);

// "container x (3.0 GiB), process y (pid 7) (1.0 GiB)"
std::string describe_holders(const v1::GuardSample& guard);

// What each rank holds of the weights. 0 where that is not known.
uint64_t weights_per_rank(const v1::Demand& demand, const v1::ModelFacts& model);

}  // namespace sparkd::core
