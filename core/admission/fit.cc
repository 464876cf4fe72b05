#include "core/admission/fit.h"

#include <cmath>

#include "core/admission/node_memory.h"
#include "core/guard/rule.h"
#include "core/model/fault.h"
#include "core/model/question.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

// vLLM takes kOwnUse before it checks what is free, and needs about kWorkingMemory beside weights and KV cache.
constexpr uint64_t kOwnUse = 8 * kGiB;
constexpr uint64_t kWorkingMemory = 2 * kGiB;

// The memory that one rank needs, and what its node has.
struct RankMemory {
  std::string node;
  NodeMemory memory;
  uint64_t claim = 0;
  uint64_t weights = 0;
  const v1::Demand* demand = nullptr;

  // Files can hold parts that are never loaded, such as a vision tower.
  bool weights_surely_exceed(uint64_t limit) const {
    return demand->holds_weights() && !demand->altered() && weights / 10 * 9 > limit;
  }
  // What is available once the ranks that this one replaces have ended.
  uint64_t free() const {
    return std::min(memory.available + memory.replaced, less_or_zero(memory.total, memory.reserved_by_others));
  }
  std::string fraction_for(uint64_t bytes) const {
    return fmt::format("-o gpu_memory_utilization={:.2f}",
                       std::floor(100 * static_cast<double>(bytes) / static_cast<double>(memory.total)) / 100);
  }
  std::string holders() const { return memory.holders.empty() ? "" : "; memory is held by " + memory.holders; }
};

std::optional<RankMemory> rank_memory(const Cluster& cluster, const std::string& workload, const v1::Group& group,
                                      const v1::Plan& plan, const v1::ModelFacts& model, int rank) {
  std::optional<NodeMemory> memory = node_memory(cluster, group.nodes(rank), workload, plan.supervision());
  if (!memory) return std::nullopt;
  const NodeView& view = cluster.node(group.nodes(rank));
  return RankMemory{view.node.name(), *std::move(memory),
                    reserved_memory(view, plan.demand(), plan.ranks(rank).spec().gpus()),
                    weights_per_rank(plan.demand(), model), &plan.demand()};
}

void add_finding(Fit& fit, bool certain, const std::string& place, const std::string& cause,
                 const std::string& remedy) {
  if (!certain) {
    fit.warnings.push_back(fmt::format("{}{}; if it fails, {}", place.empty() ? "" : place + ": ", cause, remedy));
  } else if (!fit.refusal) {
    fit.refusal = fail(cause, remedy + ". --force starts it regardless", place).value();
  }
}

void check_heads(const v1::Demand& demand, const v1::ModelFacts& model, Fit& fit) {
  const uint32_t ranks = demand.tensor_parallel();
  const auto divides = [&](uint32_t count) {
    return model.heads() % count == 0 && (model.kv_heads() % count == 0 || count % model.kv_heads() == 0);
  };
  if (ranks < 2 || model.heads() == 0 || divides(ranks)) return;
  uint32_t fewer = ranks - 1;
  while (!divides(fewer)) --fewer;
  add_finding(fit, !demand.altered() && model.heads() % ranks != 0, "",
              fmt::format("the model's {} attention heads and {} KV heads cannot be divided among {} ranks",
                          model.heads(), model.kv_heads(), ranks),
              fmt::format("pass --tp {}, or --tp 1 --pp {}", fewer, ranks));
}

// The image may set the variable that allows it, so only a prepared rank can tell for certain.
void check_context(const v1::Plan& plan, const v1::ModelFacts& model, const v1::RankReport* prepared, Fit& fit) {
  const v1::Demand& demand = plan.demand();
  if (!demand.limits_context() || model.longest_context() == 0 || demand.context_tokens() <= model.longest_context())
    return;
  const std::optional<std::string> unset =
      prepared != nullptr ? find_need(prepared->engine_answer().unmet(), kVariableNeed) : std::nullopt;
  // Engines differ in how they scale the model's length, and all take it unscaled.
  const uint64_t safe = model.context_tokens() > 0 ? model.context_tokens() : model.longest_context();
  add_finding(
      fit, unset && !demand.altered(), "",
      fmt::format("a context of {} tokens is longer than the {} that the model allows", demand.context_tokens(),
                  model.longest_context()),
      fmt::format("pass -o max_model_len={}{}", safe,
                  unset ? fmt::format(", or -e {}=1 at the risk of wrong answers", words_of(*unset).front()) : ""));
}

// Another node, a mod or the command's own shell text may still supply the files.
void check_weights(const v1::Plan& plan, const v1::ModelFacts& model, const v1::RankReport* prepared, Fit& fit) {
  constexpr int kMaxShown = 3;
  const auto& faults = model.faults();
  if (faults.empty() || plan.ranks(0).spec().required_paths().empty()) return;
  const v1::RankSpec& spec = plan.ranks(0).spec();
  const int shown = std::min(faults.size(), kMaxShown);
  const bool has_pointer = std::ranges::any_of(faults, [](const std::string& it) { return contains(it, "Git LFS"); });
  add_finding(fit, prepared != nullptr && find_need(spec.question().needs(), kEngineNeed), "",
              fmt::format("the model {} is not whole: {}{}", spec.required_paths(0),
                          join({faults.begin(), faults.begin() + shown}, ", "),
                          faults.size() > shown ? fmt::format(", and {} more", faults.size() - shown) : ""),
              has_pointer ? "run `git lfs pull` in its folder" : "download or copy those files again");
}

void check_size(const RankMemory& it, const v1::ModelFacts& model, Fit& fit) {
  const uint64_t usable = less_or_zero(it.memory.total, it.memory.floor);
  const uint64_t budget = it.claim > 0 ? it.claim : usable;
  const uint64_t wanted = it.weights + kOwnUse;
  const bool floor_is_too_high = usable == 0 || (it.claim == 0 && wanted < it.memory.total);
  if (it.weights > budget && floor_is_too_high) {
    add_finding(fit, it.weights_surely_exceed(budget), it.node,
                fmt::format("the memory floor of {} leaves {} of the node's {}, and the weights need {} on each rank",
                            memory_text(it.memory.floor), memory_text(usable), memory_text(it.memory.total),
                            memory_text(it.weights)),
                "lower `memory_floor`");
    return;
  }
  if (it.weights > budget) {
    const uint64_t nodes = (model.weight_bytes() / std::max(kGiB, less_or_zero(usable, kOwnUse))) + 1;
    add_finding(
        fit, it.weights_surely_exceed(budget), it.node,
        fmt::format("the weights need {} on each rank, and the engine may use {} of the node's {}",
                    memory_text(it.weights), memory_text(budget), memory_text(it.memory.total)),
        it.claim > 0 && wanted < usable
            ? "pass " + it.fraction_for(wanted)
            : fmt::format("spread it over {} nodes or more with --tp or --pp, or use a smaller quantization", nodes));
    return;
  }
  const v1::Demand& demand = *it.demand;
  const uint64_t sharing = uint64_t{std::clamp(demand.tensor_parallel(), 1U, std::max(1U, model.kv_heads()))} *
                           std::max(1U, demand.shards() / std::max(1U, demand.tensor_parallel()));
  const uint64_t per_token = model.kv_values_per_token() * demand.kv_value_bytes() / sharing;
  const uint64_t context = demand.context_tokens() > 0 ? demand.context_tokens() : model.context_tokens();
  const uint64_t left = less_or_zero(budget, it.weights + kWorkingMemory);
  if (per_token == 0 || context <= left / per_token) return;
  add_finding(fit, false, it.node,
              fmt::format("a context of {} tokens needs about {} of KV cache, and about {} is left beside the weights",
                          context, memory_text(context * per_token), memory_text(left)),
              fmt::format("pass -o max_model_len={}", std::max<uint64_t>(1024, left / per_token / 1024 * 1024)));
}

void check_room(const RankMemory& it, Fit& fit) {
  const NodeMemory& memory = it.memory;
  const uint64_t free = it.free();
  // The memory of the ranks being replaced is known only roughly, so a refusal allows for a tenth more.
  const uint64_t at_most = memory.replaced_known ? free + (memory.replaced / 10) : memory.total;
  const uint64_t safe = less_or_zero(free, std::max(memory.floor, kOwnUse));
  const std::string figures =
      fmt::format("{} of {} is available{}{}", memory_text(free), memory_text(memory.total),
                  memory.replaced > 0 ? " once the earlier ranks have ended" : "", it.holders());
  const std::string remedy = it.claim > 0 && safe > it.weights + kWorkingMemory
                                 ? fmt::format("pass {}, or free some memory there", it.fraction_for(safe))
                                 : "free some memory there, or use other nodes";
  if (free < memory.floor) {
    add_finding(fit, at_most < memory.floor, it.node,
                fmt::format("the node is under its memory floor of {}: {}", memory_text(memory.floor), figures),
                "free some memory there, or lower `memory_floor`");
  } else if (it.claim > safe) {
    const bool certain = it.demand->checks_free() && it.claim > at_most;
    add_finding(fit, certain, it.node,
                fmt::format("the engine's fraction asks for {}{}, and {}", memory_text(it.claim),
                            certain ? "" : " beside what it needs to start", figures),
                remedy);
  } else if (it.weights + memory.floor > free) {
    add_finding(fit, it.weights_surely_exceed(at_most - memory.floor), it.node,
                fmt::format("the weights need {} on each rank, and {}", memory_text(it.weights), figures), remedy);
  }
}

// An automatic restart waits for the estimated need, well clear of the floor so that the guard does not kill it again.
// If the first start managed with less, 90 % of what that start had is enough, but never less than the floor.
uint64_t needed_to_restart(const RankMemory& it, std::optional<uint64_t> started_with) {
  const uint64_t floor = it.memory.floor;
  const uint64_t clear_of_floor = floor > 0 ? floor + GuardRule::kWarningMargin : 0;
  const uint64_t estimate = std::max(it.claim, clear_of_floor + (it.claim == 0 ? it.weights : 0));
  if (!started_with || estimate <= *started_with) return estimate;
  return std::max(*started_with / 10 * 9, floor);
}

}  // namespace

std::string refusal_warning(const Error& refusal) {
  return fmt::format("`run` refuses this: {}; {}", one_line(refusal), refusal.remedy);
}

Fit check_model(const Cluster& cluster, const std::string& workload, const v1::Group& group, const v1::Plan& plan,
                const v1::ModelFacts& model) {
  Fit fit;
  const v1::RankReport* report = cluster.report(group.nodes(0), group.attempt().id());
  const v1::RankReport* prepared = report != nullptr && report->phase() == v1::RankReport::PREPARED ? report : nullptr;
  check_weights(plan, model, prepared, fit);
  check_context(plan, model, prepared, fit);
  check_heads(plan.demand(), model, fit);
  for (int rank = 0; rank < plan.ranks_size(); ++rank) {
    if (const auto it = rank_memory(cluster, workload, group, plan, model, rank)) check_size(*it, model, fit);
  }
  return fit;
}

Fit check_fit(const Cluster& cluster, const std::string& workload, const v1::Group& group, const v1::Plan& plan,
              const v1::ModelFacts& model) {
  Fit fit = check_model(cluster, workload, group, plan, model);
  for (int rank = 0; rank < plan.ranks_size(); ++rank) {
    if (const auto it = rank_memory(cluster, workload, group, plan, model, rank)) check_room(*it, fit);
  }
  return fit;
}

v1::RoomReport report_room(const Cluster& cluster, const std::string& workload, const v1::Group& group,
                           v1::ModelFacts model, uint64_t weight_bytes) {
  if (model.weight_bytes() == 0) model.set_weight_bytes(weight_bytes);
  const Fit fit = check_fit(cluster, workload, group, group.attempt().plan(), model);
  v1::RoomReport report;
  report.set_knows_weights(model.weight_bytes() > 0);
  if (fit.refusal) *report.mutable_refusal() = to_fault(*fit.refusal);
  report.set_doubtful(!fit.warnings.empty());
  for (int rank = 0; rank < group.nodes_size(); ++rank) {
    const auto it = rank_memory(cluster, workload, group, group.attempt().plan(), model, rank);
    if (!it) continue;
    v1::RoomReport::Rank& room = *report.add_ranks();
    room.set_node(it->node);
    room.set_need_bytes(std::max(it->claim, it->weights));
    room.set_available_bytes(it->free());
    room.set_total_bytes(it->memory.total);
  }
  return report;
}

std::optional<bool> has_room(const Cluster& cluster, const std::string& workload, const std::string& node,
                             const v1::Plan& plan, uint64_t need, bool replacing, bool unparking) {
  const std::optional<NodeMemory> memory = node_memory(cluster, node, workload, plan.supervision());
  const uint64_t claim = reserved_memory(cluster.node(node), plan.demand(), plan.ranks(0).spec().gpus());
  if (!memory || (claim == 0 && need == 0)) return std::nullopt;
  uint64_t free = std::min(memory->available + (replacing ? memory->replaced : 0) - (unparking ? 0 : memory->parked),
                           less_or_zero(memory->total, memory->reserved_by_others));
  // Other deployments that are starting without a memory fraction are assumed to take what they took last time.
  for (const auto& [name, other] : cluster.workloads) {
    for (const v1::Group& it : other.groups()) {
      const bool starting = is_active(it) && it.attempt().stage() != v1::Attempt::READY && has(it.nodes(), node);
      if (name != workload && starting && memory->reserved_by_others == 0)
        free = less_or_zero(free, it.outcome().memory_bytes());
    }
  }
  return free >=
         (claim > 0 ? claim + std::max(memory->floor, kOwnUse) : need + memory->floor + GuardRule::kWarningMargin);
}

std::optional<Shortage> find_shortage(const Cluster& cluster, const std::string& workload, const v1::Group& group) {
  const v1::Plan& plan = group.attempt().plan();
  // A first start that a reboot interrupted before its release is still the one that the user asked for.
  const bool by_itself = !group.attempt().follows().empty() && !group.recovery().available_at_release().empty();
  if (group.forced() && !by_itself) return std::nullopt;
  for (int rank = 0; rank < plan.ranks_size(); ++rank) {
    const v1::RankReport* report = cluster.report(group.nodes(rank), group.attempt().id());
    const auto it =
        rank_memory(cluster, workload, group, plan, report != nullptr ? report->model() : v1::ModelFacts(), rank);
    if (!it) continue;
    const auto& before = group.recovery().available_at_release();
    const uint64_t needed =
        by_itself ? needed_to_restart(*it, rank < before.size() ? std::optional(before[rank]) : std::nullopt)
                  : std::max(plan.demand().checks_free() ? it->claim : 0, it->memory.floor);
    if (it->memory.available >= needed) continue;
    return Shortage{rank, fail(fmt::format("the engine needs {} of memory, and {} is available{}", memory_text(needed),
                                           memory_text(it->memory.available), it->holders()),
                               "free some memory there; if nothing holds it, reboot the node")
                              .value()};
  }
  return std::nullopt;
}

}  // namespace sparkd::core
