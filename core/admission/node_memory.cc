#include "core/admission/node_memory.h"

#include <cmath>

#include "core/guard/rule.h"
#include "core/text/sizes.h"

namespace sparkd::core {

double memory_fraction(const v1::Demand& demand) {
  constexpr double kMinDefault = 0.9;  // The lowest default of any vLLM version.
  return demand.fraction() == 0 && demand.checks_free() ? kMinDefault : demand.fraction();
}

uint64_t reserved_memory(const NodeView& node, const v1::Demand& demand, bool uses_gpu) {
  if (!uses_gpu || !is_spark(node.report.inventory())) return 0;
  const auto total = static_cast<double>(node.report.health().memory_total_bytes());
  return static_cast<uint64_t>(std::ceil(memory_fraction(demand) * total));
}

std::optional<NodeMemory> node_memory(const Cluster& cluster, const std::string& node, const std::string& workload,
                                      const v1::Supervision& supervision) {
  const NodeView& view = cluster.node(node);
  const v1::Health& health = view.report.health();
  const bool has_gpu = view.report.inventory().gpus() > 0;
  if (!health.has_memory_available_bytes() || health.memory_total_bytes() == 0 ||
      (has_gpu && !is_spark(view.report.inventory())))
    return std::nullopt;
  NodeMemory memory{health.memory_total_bytes(), health.memory_available_bytes(),
                    floor_on(health.guard(), supervision)};
  for (const v1::RankReport& rank : view.report.ranks()) {
    if (rank.phase() == v1::RankReport::PREPARED && rank.parking().state() == v1::Parking::PARKED)
      memory.parked += rank.parking().memory_bytes();
  }
  memory.available += memory.parked;
  Strings holders;
  for (const auto& [name, other] : cluster.workloads) {
    uint64_t most = 0;  // A deployment's groups take turns.
    for (const v1::Group& group : other.groups()) {
      if (other.kind() == v1::Workload::TRIAL || !wants(group, node)) continue;
      const v1::Plan& plan = group.attempt().plan();
      const uint64_t claim = reserved_memory(view, plan.demand(), !plan.ranks().empty() && plan.ranks(0).spec().gpus());
      const v1::RankReport* report = cluster.report(node, group.attempt().id());
      const uint64_t measured = report != nullptr ? report->vitals().memory_bytes() : 0;
      if (name != workload) {
        // A rank that serves has already taken its memory, which may be less than it reserved.
        if (group.attempt().stage() != v1::Attempt::READY) most = std::max(most, claim);
        if (std::max(claim, measured) > 0)
          holders.push_back(fmt::format("the deployment {} ({})", name, memory_text(std::max(claim, measured))));
      } else if (group.attempt().reached() != v1::Attempt::PREPARING && !has(group.attempt().ended_on(), node)) {
        memory.replaced += std::max(claim, measured);
        memory.replaced_known = memory.replaced_known && (claim > 0 || (!has_gpu && measured > 0));
      }
    }
    memory.reserved_by_others += most;
  }
  if (!health.guard().holders().empty()) holders.push_back(describe_holders(health.guard()));
  memory.holders = join(holders, ", ");
  return memory;
}

uint64_t weights_per_rank(const v1::Demand& demand, const v1::ModelFacts& model) {
  return demand.leaves_on_disk() ? 0 : model.weight_bytes() / std::max(1U, demand.shards());
}

uint64_t footprint(const Cluster& cluster, const v1::Group& group, const v1::ModelFacts& model) {
  const uint64_t weights = weights_per_rank(group.attempt().plan().demand(), model);
  uint64_t most = std::max(group.outcome().memory_bytes(), weights);
  for (const std::string& node : group.nodes()) {
    if (const v1::RankReport* report = cluster.report(node, group.attempt().id()))
      most = std::max(most, report->vitals().memory_bytes());
  }
  return most;
}

std::string describe_holders(const v1::GuardSample& guard) {
  Strings holders;
  for (const v1::MemoryHolder& it : guard.holders())
    holders.push_back(fmt::format("{} ({})", printable(it.name()), memory_text(it.bytes())));
  return join(holders, ", ");
}

}  // namespace sparkd::core
