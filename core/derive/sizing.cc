#include "core/derive/sizing.h"

#include <cmath>
#include <ranges>

#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

// A model takes another node rather than run with less context than this, or with more of the memory.
constexpr uint64_t kUsefulContext = 32'768;
constexpr double kUsualFraction = 0.85;
// Where there is no other node, it runs with as little as this, and as much.
constexpr uint64_t kLeastContext = 4096;
constexpr double kHighestFraction = 0.9;

// Activations, CUDA graphs and the like, which count towards the fraction.
uint64_t working_memory(const OfferedNode& node) {
  return node.has_gpu ? 4 * kGiB : 2 * kGiB;
}

// On a Spark, the system and the engine's own processes live beside the fraction.
double highest_fraction(const OfferedNode& node) {
  constexpr double kSystemBytes = 12.0 * kGiB;
  const auto memory = static_cast<double>(node.memory_bytes);
  const double left = node.is_spark ? std::floor(100 * (memory - kSystemBytes) / memory) / 100 : 1;
  return std::clamp(left, 0.5, kHighestFraction);
}

uint64_t share_of(const OfferedNode& node, double fraction) {
  return static_cast<uint64_t>(fraction * static_cast<double>(node.memory_bytes));
}

// One way to divide the model.
class Split {
 public:
  Split(const ModelMetadata& model, const SizeWishes& wishes, uint32_t tensor, uint32_t pipeline)
      : model_(&model), wishes_(&wishes), tensor_(tensor), pipeline_(pipeline) {}

  uint32_t shards() const { return tensor_ * pipeline_; }
  uint32_t node_count() const { return shards() * wishes_->data_parallel; }
  bool is_pipelined() const { return pipeline_ > 1; }
  uint64_t weights() const {
    return model_->weight_bytes / (wishes_->quantizes && model_->shape.quantization.empty() ? 2 : 1) / shards();
  }
  // llama.cpp gives each node whole layers.
  uint64_t request(uint64_t tokens) const {
    const uint32_t by_heads = model_->gguf_file.empty() ? tensor_ : 1;
    return request_bytes(model_->shape, tokens, by_heads, wishes_->kv_value_bytes) / (shards() / by_heads);
  }
  uint64_t longest() const {
    const uint64_t stated = wishes_->context_tokens > 0 ? wishes_->context_tokens : model_->shape.context_tokens;
    return stated > 0 ? stated : kLeastContext;
  }
  uint64_t need(const OfferedNode& node, bool tight) const {
    const uint64_t tokens = wishes_->context_tokens > 0 ? longest() : tight ? kLeastContext : kUsefulContext;
    return weights() + working_memory(node) + request(std::min(tokens, longest()));
  }
  double limit(const OfferedNode& node, bool tight) const {
    return wishes_->fraction > 0 ? wishes_->fraction : std::min(highest_fraction(node), tight ? 1 : kUsualFraction);
  }
  bool fits(const OfferedNode& node, bool tight) const {
    return need(node, tight) <= share_of(node, limit(node, tight));
  }

  // The fraction leaves room for several long requests, and no more, so that small models can share a node.
  Sizing on(const OfferedNode& node) const {
    constexpr uint64_t kRequests = 4;
    constexpr uint64_t kLongRequest = 131'072;
    constexpr uint64_t kSlack = 6 * kGiB;  // A Spark's page cache and other processes blur what vLLM measures.
    const uint64_t fixed = weights() + working_memory(node);
    const uint64_t cache = std::max(request(longest()), kRequests * request(std::min(longest(), kLongRequest)));
    const auto wanted = static_cast<double>(fixed + cache + (node.has_gpu ? kSlack : 0));
    const double enough = std::ceil(100 * wanted / static_cast<double>(node.memory_bytes)) / 100;
    const double most = limit(node, !fits(node, false));
    Sizing size{.tensor_parallel = tensor_,
                .pipeline_parallel = pipeline_,
                .expert_parallel = model_->shape.expert_blocks % tensor_ != 0,
                .fraction = wishes_->fraction > 0 ? most : std::min(enough, most),
                .weight_bytes = weights(),
                .node = node};
    size.cache_bytes = less_or_zero(share_of(node, size.fraction), fixed);
    if (model_->shape.context_tokens > 0) size.context_tokens = context_within(size.cache_bytes);
    return size;
  }

 private:
  uint64_t context_within(uint64_t bytes) const {
    constexpr uint64_t kStep = 1024;
    if (request(longest()) <= bytes) return longest();
    const auto steps = std::views::iota(uint64_t{1}, (longest() / kStep) + 1);
    const auto too_long =
        std::ranges::partition_point(steps, [&](uint64_t it) { return request(it * kStep) <= bytes; });
    return std::min(longest(), kStep * std::max<uint64_t>(1, too_long - steps.begin()));
  }

  const ModelMetadata* model_;
  const SizeWishes* wishes_;
  uint32_t tensor_;
  uint32_t pipeline_;
};

// Lists the ways to use at most so many nodes, by their number of nodes. A pipeline is only for a number of nodes that
// the heads do not allow. What the user asks for is not checked here.
std::vector<Split> splits_of(const ModelMetadata& model, const SizeWishes& wishes, size_t nodes) {
  if (wishes.tensor_parallel > 0 || wishes.pipeline_parallel > 0)
    return {Split(model, wishes, std::max(1U, wishes.tensor_parallel), std::max(1U, wishes.pipeline_parallel))};
  std::vector<Split> splits;
  for (uint32_t shards = 1; shards == 1 || size_t{shards} * wishes.data_parallel <= nodes; ++shards) {
    uint32_t tensor = shards;
    while (shards % tensor != 0 || !splits_among(model.shape, tensor)) --tensor;
    splits.emplace_back(model, wishes, tensor, shards / tensor);
  }
  return splits;
}

void sort_largest_first(std::vector<OfferedNode>& nodes) {
  // Nodes of one kind differ by a few megabytes, and keep their order.
  std::ranges::stable_sort(nodes, std::greater(),
                           [](const OfferedNode& it) { return (it.memory_bytes + kGiB) / (2 * kGiB); });
}

// The smallest node that the split would get, or the smallest of all if it needs more than there are.
const OfferedNode& last_node(const Split& split, const std::vector<OfferedNode>& sorted) {
  return sorted[std::min<size_t>(split.node_count(), sorted.size()) - 1];
}

Sizing placed(const Split& split, const std::vector<OfferedNode>& sorted, bool tight) {
  if (split.fits(sorted.back(), tight)) return split.on(sorted.back());
  Sizing size = split.on(last_node(split, sorted));
  for (size_t index = 0; index < split.node_count() && split.node_count() < sorted.size(); ++index)
    size.pinned_nodes.push_back(sorted[index].name);
  return size;
}

Split roomiest(const ModelMetadata& model, const std::vector<OfferedNode>& sorted, const SizeWishes& wishes) {
  return std::ranges::min(splits_of(model, wishes, sorted.size()), {}, [&](const Split& it) {
    const OfferedNode& node = last_node(it, sorted);
    return static_cast<double>(it.need(node, true)) / static_cast<double>(share_of(node, it.limit(node, true)) + 1);
  });
}

}  // namespace

std::optional<Sizing> choose_size(const ModelMetadata& model, std::vector<OfferedNode> nodes,
                                  const SizeWishes& wishes) {
  if (nodes.empty()) return std::nullopt;
  sort_largest_first(nodes);
  // Not every model supports a pipeline, and one request runs no faster on it.
  for (const bool pipelined : {false, true}) {
    for (const bool tight : {false, true}) {
      for (const Split& split : splits_of(model, wishes, nodes.size())) {
        if (split.is_pipelined() == pipelined && split.fits(last_node(split, nodes), tight))
          return placed(split, nodes, tight);
      }
    }
  }
  return std::nullopt;
}

Sizing largest_size(const ModelMetadata& model, std::vector<OfferedNode> nodes, const SizeWishes& wishes) {
  sort_largest_first(nodes);
  const Split split = roomiest(model, nodes, wishes);
  return split.on(last_node(split, nodes));
}

Error explain_misfit(const ModelMetadata& model, const std::vector<OfferedNode>& offered, const SizeWishes& wishes) {
  constexpr size_t kMostNodes = 64;
  std::vector<OfferedNode> nodes = offered;
  sort_largest_first(nodes);
  const Split split = roomiest(model, nodes, wishes);
  const OfferedNode& node = last_node(split, nodes);
  const uint64_t need = split.need(node, true);
  const uint64_t budget = share_of(node, split.limit(node, true));
  const std::string cause = fmt::format(
      "the model does not fit on {}, by {}{}: it needs {} ({} of weights, the rest for the engine and one request), "
      "and the engine may use {} of a node's {}",
      count_of(split.shards(), "node"), memory_text(less_or_zero(need, budget)), split.shards() > 1 ? " on each" : "",
      memory_text(need), memory_text(split.weights()), memory_text(budget), memory_text(node.memory_bytes));

  const SizeWishes open{.kv_value_bytes = wishes.kv_value_bytes};
  std::string remedy;
  if (const std::optional<Sizing> here = choose_size(model, nodes, open)) {
    remedy = fmt::format("leave the nodes, the memory fraction and the context to sparkd, and it fits on {}",
                         count_of(here->shards(), "node"));
  } else if (const auto more = choose_size(model, std::vector(kMostNodes, nodes.front()), open)) {
    remedy = fmt::format("it fits on {} nodes of {}", more->shards(), memory_text(nodes.front().memory_bytes));
  }
  return bad_input(cause, remedy).value();
}

bool suits_every_node(const ModelMetadata& model, const std::vector<OfferedNode>& nodes, const SizeWishes& recipe) {
  const Split split(model, recipe, std::max(1U, recipe.tensor_parallel), std::max(1U, recipe.pipeline_parallel));
  return std::ranges::all_of(nodes, [&](const OfferedNode& it) {
    // Files can hold parts that are never loaded.
    return it.memory_bytes > kIdealSparkMemory / 10 * 9 ? split.weights() / 10 * 9 < share_of(it, split.limit(it, true))
                                                        : split.fits(it, true);
  });
}

}  // namespace sparkd::core
