#include "core/control/step.h"

#include "core/admission/node_memory.h"
#include "core/control/profile_switch.h"
#include "core/control/rollback.h"
#include "core/control/rollout.h"
#include "core/reconcile/reconcile.h"
#include "core/reconcile/recovery.h"
#include "core/reconcile/standby.h"
#include "core/reconcile/timers.h"

namespace sparkd::core {
namespace {

// Each rule gives one workload's next changes, or none.
using Changes = std::vector<Change>;
using StepRule = Result<Changes> (*)(const Cluster&, Sources&, const v1::Workload&);

Changes listed(std::optional<Change> change) {
  Changes changes;
  if (change) changes.push_back(*std::move(change));
  return changes;
}

Result<Changes> follow_reports(const Cluster& cluster, Sources& /*sources*/, const v1::Workload& workload) {
  return listed(reconcile(workload, cluster));
}

Result<Changes> switch_profile(const Cluster& cluster, Sources& /*sources*/, const v1::Workload& workload) {
  return advance_profile(cluster, workload);
}

// Whether the on-demand deployments on one of the group's nodes ask for more than all its memory. That happens when a
// request loads one into the room that another has just lost, before the controller hears of that one's failure.
bool is_crowded_out(const Cluster& cluster, const v1::Group& group) {
  return std::ranges::any_of(group.nodes(), [&](const std::string& node) {
    double asked = 0;
    for (const auto& [name, other] : cluster.workloads) {
      const v1::Group* target = other.serving().on_demand() ? find_group(other, v1::Group::TARGET) : nullptr;
      if (target == nullptr || !is_active(*target) || !has(target->nodes(), node)) continue;
      const v1::Plan& plan = (target->has_next() ? target->next() : target->attempt()).plan();
      if (!plan.ranks().empty() && plan.ranks(0).spec().gpus()) asked += memory_fraction(plan.demand());
    }
    return asked > 1 && cluster.node(node).report.inventory().gpus() == 1;
  });
}

Result<Changes> restart_if_due(const Cluster& cluster, Sources& sources, const v1::Workload& workload) {
  if (!is_restart_due(cluster, workload)) return {};
  if (workload.serving().on_demand() && is_crowded_out(cluster, *find_group(workload, v1::Group::TARGET))) {
    Change change{workload};
    v1::Group& group = *find_group(change.workload, v1::Group::TARGET);
    stop_group(group);
    group.mutable_attempt()->clear_fault();
    change.record(EventType::kEvicted, "not restarted, since another model has its room; a request loads it again");
    return listed(std::move(change));
  }
  const v1::Launch& launch = *TRY(target_launch(cluster, sources, workload.name()));
  return listed(begin_restart(cluster, workload.name(), launch, TRY(sources.attempt_inputs())));
}

Result<Changes> roll_back_if_due(const Cluster& cluster, Sources& sources, const v1::Workload& workload) {
  if (!is_rollback_due(workload)) return {};
  const v1::Group& failed = *find_group(workload, v1::Group::TARGET);
  if (may_have_frozen_a_node(failed)) {
    const v1::Launch& launch = *TRY(target_launch(cluster, sources, workload.name()));
    if (!are_nodes_back(cluster, workload.name(), launch, TRY(sources.attempt_inputs()))) return {};
  }
  Result<Decision> back = roll_back_replica(cluster, sources, workload.name(), workload.last_good_revision());
  if (back) {
    // The earlier revision may be the same launch, and must not get the machine's two chances anew.
    if (may_have_frozen_a_node(failed)) {
      v1::Group& next = *find_group(back->change_to(cluster, workload.name()).workload, v1::Group::TARGET);
      next.mutable_recovery()->set_strikes(failed.recovery().strikes());
      // Nobody has asked for this rollback, so it opens no port that the update has closed.
      const v1::Serving::Expose wanted = settings_of(workload, failed).expose();
      if (wanted != v1::Serving::LAN && settings_of(workload, next).expose() != v1::Serving::CLUSTER)
        next.mutable_outcome()->mutable_serving()->set_expose(wanted);
    }
    return std::move(back->changes);
  }
  Change change{workload};
  find_group(change.workload, v1::Group::TARGET)->clear_rolls_back();
  change.record(EventType::kRollbackFailed, "cannot roll back: " + one_line(back.error()), v1::Event::ERROR);
  return listed(std::move(change));
}

Result<Changes> return_to_own_port(const Cluster& cluster, Sources& sources, const v1::Workload& workload) {
  if (awaits_first_reports(cluster) || !awaits_relief(workload)) return {};
  const v1::Launch& launch = *TRY(target_launch(cluster, sources, workload.name()));
  return listed(relieve(cluster, workload.name(), launch, TRY(sources.attempt_inputs())));
}

Result<Changes> roll_out(const Cluster& cluster, Sources& sources, const v1::Workload& workload) {
  return awaits_first_reports(cluster) ? Changes() : advance_rollout(cluster, sources, workload);
}

Result<Changes> stand_by(const Cluster& cluster, Sources& sources, const v1::Workload& workload) {
  if (!is_standby_due(cluster, workload)) return {};
  const v1::Launch& launch = *TRY(target_launch(cluster, sources, workload.name()));
  return listed(prepare_standby(cluster, workload.name(), launch, TRY(sources.attempt_inputs())));
}

}  // namespace

Step step(const Cluster& cluster, Sources& sources, const std::map<std::string, Error>& blocked) {
  if (cluster.held) return {};
  for (const StepRule rule :
       {follow_reports, switch_profile, restart_if_due, roll_back_if_due, return_to_own_port, roll_out, stand_by}) {
    for (const auto& [name, workload] : cluster.workloads) {
      if (blocked.contains(name)) continue;
      if (Result<Changes> changes = rule(cluster, sources, workload); !changes || !changes->empty())
        return {name, std::move(changes)};
    }
  }
  if (awaits_first_reports(cluster) || cluster.uptime < cluster.loading_resumes) return {};
  Turn turn = next_turn(cluster, [&](const std::string& name) -> Start {
    return [&, name, inputs = sources.attempt_inputs()](const Cluster& it) -> Result<Intent> {
      if (blocked.contains(name)) return Failure(blocked.at(name));
      return start_workload(it, name, *TRY(target_launch(cluster, sources, name)), TRY(inputs));
    };
  });
  if (turn.changes.empty()) return {.holds = std::move(turn.holds)};
  std::string name = turn.changes.front().workload.name();
  return {std::move(name), std::move(turn.changes)};
}

}  // namespace sparkd::core
