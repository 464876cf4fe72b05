#include "core/control/commands.h"

#include "core/control/on_demand.h"
#include "core/control/rollback.h"
#include "core/control/rollout.h"
#include "core/recipe/recipe.h"
#include "core/reconcile/serving.h"

namespace sparkd::core {
namespace {

// Only a rollout can end the unevenness that another has left, even if one replica remains.
bool needs_rollout(const Cluster& cluster, const std::string& name) {
  return replicas_of(cluster, name).size() > 1 ||
         (cluster.workloads.contains(name) &&
          (cluster.workloads.at(name).uneven() || is_rolling_out(cluster.workloads.at(name))));
}

v1::Rollout rollout_over(const Strings& names, v1::Rollout::Action action) {
  v1::Rollout rollout;
  rollout.set_action(action);
  for (const std::string& name : names) rollout.add_replicas()->set_name(name);
  return rollout;
}

// No change; the client follows the rollout that is under way.
Decision joining(const v1::Rollout& running) {
  Decision decision;
  decision.reply.set_rollout(running.id());
  return decision;
}

Result<Decision> end_deployment(const Cluster& cluster, const std::string& name, bool skip_drain,
                                decltype(stop_workload)& verb) {
  Decision decision(TRY(verb(cluster, name)));
  for (const std::string& replica : replicas_of(cluster, name)) {
    if (std::optional<Change> change = replica != name ? TRY(verb(cluster, replica)).change : std::nullopt)
      decision.changes.push_back(*std::move(change));
    if (skip_drain) skip_drains(decision.change_to(cluster, replica));
  }
  cancel_rollout(cluster, name, decision);
  for (Change& change : decision.changes) change.only_stops = true;
  return decision;
}

// Whether the deployment is to have fewer replicas with more nodes each, or the reverse.
Result<bool> is_reshaped(const Cluster& cluster, Sources& sources, const std::string& name, uint32_t replicas,
                         uint32_t nodes_each) {
  if (!find_target(cluster, name)) return false;
  const size_t present = replicas_of(cluster, name).size();
  const uint32_t present_each = TRY(target_launch(cluster, sources, name))->node_count();
  return (replicas < present && nodes_each > present_each) || (replicas > present && nodes_each < present_each);
}

// Extra replicas go first only where the ones that remain need their room.
Result<Decision> begin_reshaping(const Cluster& cluster, Sources& sources, const std::string& name,
                                 v1::Rollout rollout) {
  Strings surplus = replicas_of(cluster, name);
  std::erase_if(surplus, [&](const std::string& it) {
    return std::ranges::count(rollout.replicas(), it, &v1::Rollout::Replica::name) > 0;
  });
  rollout.set_reshapes(true);
  v1::Rollout unforced = rollout;
  unforced.mutable_request()->clear_force();
  if (begin_rollout(cluster, sources, name, unforced)) surplus.clear();
  Decision decision = TRY(begin_rollout(without(cluster, surplus), sources, name, std::move(rollout)));
  for (const std::string& replica : surplus) {
    follow_on(cluster.workloads.at(replica), decision.change_to(cluster, name));
    decision.changes.push_back(*TRY(remove_workload(cluster, replica)).change);
  }
  return decision;
}

}  // namespace

Result<Decision> run_deployment(const Cluster& cluster, Sources& sources, const v1::DeployRequest& request,
                                std::map<std::string, Strings> drift) {
  const std::string& name = request.name();
  const Candidate first = TRY(candidate_of(cluster, sources, request, drift[name]));
  if (request.bundle().options().replica() > 1 || (first.resolved.replicas == 1 && !needs_rollout(cluster, name)))
    return deploy_replica(cluster, sources, first);
  v1::Rollout rollout;
  for (uint32_t number = 1; number <= first.resolved.replicas; ++number) {
    v1::Rollout::Replica& replica = *rollout.add_replicas();
    replica.set_name(replica_name(name, number));
    for (const std::string& line : drift[replica.name()]) replica.add_drift(line);
  }
  *rollout.mutable_request() = request;
  rollout.mutable_request()->clear_rolls_back();
  rollout.set_rolls_back(request.rolls_back() && cluster.workloads.contains(name) &&
                         cluster.workloads.at(name).last_good_revision() > 0);
  if (TRY(is_reshaped(cluster, sources, name, first.resolved.replicas, first.resolved.launch.node_count())))
    return begin_reshaping(cluster, sources, name, std::move(rollout));
  Decision decision = TRY(begin_rollout(cluster, sources, name, std::move(rollout)));
  if (!decision.reply.unchanged() || !is_rolling_out(cluster.workloads.at(name))) return decision;
  // The same recipe once more takes nothing away from the rollout that is under way.
  const v1::Rollout& running = cluster.workloads.at(name).rollout();
  if (running.action() == v1::Rollout::RESTART && decision.reply.notes().empty() &&
      std::cmp_equal(running.replicas_size(), first.resolved.replicas))
    return joining(running);
  if (running.rolls_back()) decision.change_to(cluster, name).workload.mutable_rollout()->set_rolls_back(true);
  return decision;
}

Result<Decision> start_deployment(const Cluster& cluster, Sources& sources, const std::string& name) {
  if (!needs_rollout(cluster, name)) return start_replica(cluster, sources, name);
  const uint32_t revision = TRY(find_target(cluster, name))->revision();
  const v1::Workload& first = cluster.workloads.at(name);
  if (is_rolling_out(first)) return joining(first.rollout());
  return begin_rollout(cluster, sources, name,
                       first.uneven() ? rollback_rollout(cluster, name, revision)
                                      : rollout_over(replicas_of(cluster, name), v1::Rollout::START));
}

Result<Decision> restart_deployment(const Cluster& cluster, Sources& sources, const std::string& name,
                                    bool skip_drain) {
  if (!needs_rollout(cluster, name)) return restart_replica(cluster, sources, name, skip_drain);
  TRY(find_target(cluster, name));
  if (const v1::Workload& first = cluster.workloads.at(name); is_rolling_out(first) && first.uneven())
    return fail(name + " is being replaced", "wait for that to finish, or stop it first");
  v1::Rollout rollout = rollout_over(replicas_of(cluster, name), v1::Rollout::RESTART);
  rollout.set_skips_drain(skip_drain);
  return begin_rollout(cluster, sources, name, std::move(rollout));
}

Result<Decision> roll_back_deployment(const Cluster& cluster, Sources& sources, const std::string& name,
                                      uint32_t number) {
  const bool named = number > 0;
  if (!named) number = TRY(last_good_revision(cluster, sources, name));
  if (const Result<v1::Revision> revision = sources.revision(name, number);
      revision && deployment_of(cluster.workload(name)) == name) {
    const uint32_t replicas = parse_recipe(revision->bundle()).map(&Recipe::replicas).value_or(1);
    const uint32_t each = revision->launch().node_count();
    if (TRY(is_reshaped(cluster, sources, name, replicas, each)) &&
        size_t{replicas} * each ==
            replicas_of(cluster, name).size() * TRY(target_launch(cluster, sources, name))->node_count())
      return run_deployment(cluster, sources, TRY(request_for_revision(cluster, sources, name, number)));
  }
  if (!needs_rollout(cluster, name)) return roll_back_replica(cluster, sources, name, number);
  // The first replica may not be the first to move, so what it would refuse is refused now.
  TRY(roll_back_replica(cluster, sources, name, number));
  if (!named || number == last_good_revision(cluster, sources, name).value_or(0))
    return begin_rollout(cluster, sources, name, rollback_rollout(cluster, name, number));
  // Any other revision is as untried as a new one.
  Cluster marked = cluster;
  mark_partial(marked.workloads.at(name), number);
  return begin_rollout(marked, sources, name, rollback_rollout(marked, name, number));
}

Result<Decision> stop_deployment(const Cluster& cluster, const std::string& name, bool skip_drain) {
  return end_deployment(cluster, name, skip_drain, stop_workload);
}

Result<Decision> remove_deployment(const Cluster& cluster, const std::string& name, bool skip_drain) {
  return end_deployment(cluster, name, skip_drain, remove_workload);
}

}  // namespace sparkd::core
