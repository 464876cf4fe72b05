#pragma once

#include <optional>
#include <string>

#include "core/model/cluster.h"

// Works out how much of a node's memory a new rank could use. Pure; any thread.
namespace sparkd::core {

// Returns the share of its GPU's memory that the engine takes, as given or by its default. 0 means unknown.
double memory_fraction(const v1::Demand& demand);

// Returns the bytes that the engine's memory fraction reserves on the node. 0 means unknown, or a GPU with its own
// memory.
uint64_t reserved_memory(const NodeView& node, const v1::Demand& demand, bool uses_gpu);

struct NodeMemory {
  uint64_t total = 0;
  uint64_t available = 0;  // With `parked`.
  uint64_t floor = 0;
  uint64_t replaced = 0;            // The memory of this deployment's old ranks, which stop first.
  bool replaced_known = true;       // False if the old ranks may hold more than `replaced`.
  uint64_t reserved_by_others = 0;  // The memory that other starting deployments are yet to take.
  uint64_t parked = 0;              // What parked processes hold. They are given up for a start that needs it.
  std::string holders;              // Other deployments and the node's largest other users, in words.
};
// Returns nothing if the node has not reported its memory, or if its GPUs have memory of their own.
std::optional<NodeMemory> node_memory(const Cluster& cluster, const std::string& node, const std::string& workload,
                                      const v1::Supervision& supervision);

// Returns the most memory that one of the group's ranks is known to need, from past use and the weights. 0 is unknown.
uint64_t footprint(const Cluster& cluster, const v1::Group& group, const v1::ModelFacts& model);

// Lists the largest users of memory, such as "container x (3.0 GiB), process y (pid 7) (1.0 GiB)".
std::string describe_holders(const v1::GuardSample& guard);

// Returns the bytes of weights that each rank holds, or 0 if that is unknown.
uint64_t weights_per_rank(const v1::Demand& demand, const v1::ModelFacts& model);

}  // namespace sparkd::core
