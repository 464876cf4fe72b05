#include "core/reconcile/serving.h"

#include "core/admission/fit.h"
#include "core/admission/node_memory.h"
#include "core/reconcile/timers.h"

namespace sparkd::core {

using namespace std::chrono_literals;

std::chrono::seconds drain_timeout(const v1::Serving& serving) {
  return serving.has_drain_timeout_s() ? std::chrono::seconds(serving.drain_timeout_s()) : 5min;
}

std::chrono::seconds wait_timeout(const v1::Serving& serving) {
  return serving.has_wait_timeout_s() ? std::chrono::seconds(serving.wait_timeout_s()) : 20min;
}

std::string_view name_of(v1::Serving::Expose expose) {
  return std::array{"all ports", "default", "cluster", "lan"}.at(expose);
}

void settle_settings(v1::Workload& workload) {
  if (workload.kind() != v1::Workload::SERVICE) return;
  // 0.1.0 kept the settings only for the workload.
  for (v1::Group& group : *workload.mutable_groups()) {
    if (!group.outcome().has_serving()) *group.mutable_outcome()->mutable_serving() = workload.serving();
  }
  const v1::Group* predecessor = find_group(workload, v1::Group::PREDECESSOR);
  if (const v1::Group* group = predecessor != nullptr ? predecessor : find_group(workload, v1::Group::TARGET)) {
    const std::string replica_of = workload.serving().replica_of();
    (*workload.mutable_serving() = group->outcome().serving()).set_replica_of(replica_of);
  }
}

const v1::Serving& settings_of(const v1::Workload& workload, const v1::Group& group) {
  return group.outcome().has_serving() ? group.outcome().serving() : workload.serving();
}

Strings describe_changes(const v1::Serving& before, const v1::Serving& after) {
  Strings changes;
  const auto compare = [&](const char* key, auto old, auto now) {
    if (old != now) changes.push_back(fmt::format("{}: {} -> {}", key, old, now));
  };
  compare("expose", name_of(before.expose()), name_of(after.expose()));
  compare("on_demand", before.on_demand(), after.on_demand());
  compare("idle_timeout_s", before.idle_timeout_s(), after.idle_timeout_s());
  compare("wait_timeout_s", wait_timeout(before).count(), wait_timeout(after).count());
  compare("drain_timeout_s", drain_timeout(before).count(), drain_timeout(after).count());
  return changes;
}

Result<> check_not_lent(const v1::Workload& workload) {
  if (!workload.has_loan()) return {};
  const std::string& experiment = workload.loan().experiment();
  return fail(fmt::format("{} is away while {} looks for better settings", deployment_of(workload), experiment),
              fmt::format("`sparkd optimize stop {}` brings it back now", experiment));
}

Result<> check_nodes_not_lent(const Cluster& cluster, const v1::Workload& workload) {
  TRY(check_not_lent(workload));
  const auto& nodes = find_group(workload, v1::Group::TARGET)->nodes();
  for (const auto& [name, other] : cluster.workloads) {
    if (!other.has_loan() || std::ranges::none_of(find_group(other, v1::Group::TARGET)->nodes(),
                                                  [&](const std::string& it) { return has(nodes, it); }))
      continue;
    return fail(
        fmt::format("{} is not loaded while {} measures on its nodes", workload.name(), other.loan().experiment()),
        fmt::format("`sparkd optimize stop {}` ends that", other.loan().experiment()));
  }
  return {};
}

std::string replica_name(const std::string& deployment, uint32_t number) {
  return number < 2 ? deployment : fmt::format("{}.replica-{}", deployment, number);
}

const std::string& deployment_of(const v1::Workload& workload) {
  return workload.serving().replica_of().empty() ? workload.name() : workload.serving().replica_of();
}

const v1::Group* serving_group(const v1::Workload& workload) {
  const auto found = std::ranges::find(workload.groups(), v1::Attempt::READY,
                                       [](const v1::Group& it) { return it.attempt().stage(); });
  return found != workload.groups().end() ? &*found : nullptr;
}

uint32_t draining_requests(const Cluster& cluster, const v1::Workload& workload, const v1::Group& group) {
  const v1::Attempt& attempt = group.attempt();
  const auto requests = cluster.usage.requests.find(attempt.id());
  if (requests == cluster.usage.requests.end() || attempt.stage() != v1::Attempt::STOPPING) return 0;
  const bool in_vain = attempt.has_fault() || attempt.hung() || !attempt.ended_on().empty();
  const bool overdue =
      attempt.skips_drain() || time_in_state(cluster, group) >= drain_timeout(settings_of(workload, group));
  return in_vain || overdue ? 0 : requests->second;
}

bool wants_overlap(const Cluster& cluster, const std::string& name, const v1::Launch& launch) {
  constexpr auto kRecent = 15min;
  if (serving_group(cluster, name) == nullptr) return false;
  return launch.gateway_only() ||
         cluster.usage.of(deployment_of(cluster.workload(name))).since_last_request.value_or(kRecent) < kRecent;
}

bool fits_beside(const Cluster& cluster, const std::string& name, const v1::Group& group, const v1::ModelFacts& model) {
  const v1::Group* old = serving_group(cluster.workloads.at(name));
  if (old == nullptr) return false;
  const v1::Plan& plan = group.attempt().plan();
  const uint64_t need = std::max(footprint(cluster, *old, {}), footprint(cluster, group, model));
  for (int rank = 0; rank < group.nodes_size(); ++rank) {
    if (!has_room(cluster, name, group.nodes(rank), plan, need, false).value_or(!has(old->nodes(), group.nodes(rank))))
      return false;
  }
  return true;
}

}  // namespace sparkd::core
