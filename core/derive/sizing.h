#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/derive/metadata.h"

// Chooses the nodes, the parallelism, the memory fraction and the context for a model. Pure; any thread.
namespace sparkd::core {

inline constexpr uint64_t kIdealSparkMemory = uint64_t{121} << 30U;

struct OfferedNode {
  std::string name;
  uint64_t memory_bytes = kIdealSparkMemory;  // What the engine's fraction is a share of.
  bool has_gpu = true;
  bool is_spark = true;
};

// What the user has decided. 0 leaves it open.
struct SizeWishes {
  uint32_t tensor_parallel = 0;
  uint32_t pipeline_parallel = 0;
  uint32_t data_parallel = 1;
  double fraction = 0;
  uint64_t context_tokens = 0;
  uint32_t kv_value_bytes = 2;
  bool quantizes = false;  // Weights of 16 bits are given 8 or fewer as they are loaded.
};

struct Sizing {
  uint32_t tensor_parallel = 1;
  uint32_t pipeline_parallel = 1;
  bool expert_parallel = false;
  double fraction = 0;
  uint64_t context_tokens = 0;  // An estimate of the longest that fits. 0 if the model states no limit.
  uint64_t weight_bytes = 0;    // These two are on each rank.
  uint64_t cache_bytes = 0;
  OfferedNode node;      // The smallest that it was sized for.
  Strings pinned_nodes;  // Set if the other nodes are too small.

  uint32_t shards() const { return tensor_parallel * pipeline_parallel; }
};

// Returns the fewest nodes on which the model fits, or nothing.
std::optional<Sizing> choose_size(const ModelMetadata& model, std::vector<OfferedNode> nodes, const SizeWishes& wishes);

// Returns the best that the nodes can do, whether or not the model fits. There must be a node.
Sizing largest_size(const ModelMetadata& model, std::vector<OfferedNode> nodes, const SizeWishes& wishes);

// Says by how much a model does not fit. The remedy names the nodes that would do.
Error explain_misfit(const ModelMetadata& model, const std::vector<OfferedNode>& offered, const SizeWishes& wishes);

// Returns whether a recipe with these settings suits any of the nodes. Its author has tried it on a large Spark.
bool suits_every_node(const ModelMetadata& model, const std::vector<OfferedNode>& nodes, const SizeWishes& recipe);

}  // namespace sparkd::core
