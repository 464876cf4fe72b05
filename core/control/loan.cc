#include "core/control/loan.h"

#include "core/control/commands.h"
#include "core/control/rollout.h"
#include "core/model/fault.h"
#include "core/reconcile/profile_wait.h"

namespace sparkd::core {
namespace {

Cluster without_loans(Cluster cluster, const Strings& names) {
  for (const std::string& name : names) cluster.workloads.at(name).clear_loan();
  return cluster;
}

}  // namespace

Result<Decision> lend_deployment(const Cluster& cluster, const std::string& name, const std::string& experiment) {
  Decision decision;
  for (const std::string& replica : replicas_of(cluster, name)) {
    const bool was_active = is_active(*TRY(find_target(cluster, replica)));
    Change change = TRY(stop_workload(cluster, replica)).change.value_or(begin_change(cluster, replica));
    change.workload.mutable_loan()->set_experiment(experiment);
    change.workload.mutable_loan()->set_was_active(was_active);
    change.events.clear();
    change.record(EventType::kOptimizing, fmt::format("away while {} looks for better settings", experiment));
    decision.changes.push_back(std::move(change));
  }
  return decision;
}

Strings lent_to(const Cluster& cluster, const std::string& experiment) {
  Strings names;
  for (const auto& [name, workload] : cluster.workloads) {
    if (workload.has_loan() && workload.loan().experiment() == experiment) names.push_back(name);
  }
  return names;
}

Result<Decision> end_loan(const Cluster& cluster, Sources& sources, const std::string& replica) {
  const v1::Loan& loan = cluster.workloads.at(replica).loan();
  const Cluster freed = without_loans(cluster, {replica});
  Decision decision = loan.was_active() ? TRY(start_replica(freed, sources, replica)) : Decision();
  Change& change = decision.change_to(freed, replica);
  change.events.clear();
  change.record(EventType::kOptimizing, fmt::format("back from {}", loan.experiment()));
  // Nobody watches this start, so it waits for memory and is tried again, as a restart would be.
  if (v1::Group& group = *find_group(change.workload, v1::Group::TARGET); loan.was_active())
    coming_attempt(group).set_follows((*find_target(cluster, replica))->attempt().id());
  return decision;
}

Decision end_loan_later(const Cluster& cluster, const std::string& replica, const Error& obstacle, v1::Ending ending) {
  const v1::Loan& loan = cluster.workloads.at(replica).loan();
  Decision decision;
  Change& change = decision.change_to(cluster, replica);
  change.workload.clear_loan();
  change.record(EventType::kOptimizing, fmt::format("back from {}", loan.experiment()));
  if (!loan.was_active()) return decision;
  v1::Group& group = *find_group(change.workload, v1::Group::TARGET);
  *group.mutable_attempt()->mutable_fault() = to_fault(obstacle);
  group.mutable_attempt()->set_ending(ending);
  group.clear_recovery();
  group.mutable_recovery()->set_pending(true);
  return decision;
}

Result<Decision> end_loan_with(const Cluster& cluster, Sources& sources, const v1::DeployRequest& request) {
  const Strings replicas = replicas_of(cluster, request.name());
  const Cluster freed = without_loans(cluster, replicas);
  Decision decision = TRY(run_deployment(freed, sources, request));
  for (const std::string& replica : replicas) decision.change_to(freed, replica);
  return decision;
}

}  // namespace sparkd::core
