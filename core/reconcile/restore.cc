#include "core/reconcile/restore.h"

#include <fmt/format.h>

#include "core/reconcile/orphans.h"

namespace sparkd::core {
namespace {

struct Presence {
  int running = 0;
  int gone = 0;  // A rank on an offline node is neither.
};

Presence presence_of(const Cluster& cluster, const v1::Group& group) {
  Presence presence;
  for (const std::string& node : group.nodes()) {
    if (!cluster.node(node).online) continue;
    const v1::RankReport* report = cluster.report(node, group.attempt().id());
    ++(report != nullptr && report->phase() < v1::RankReport::ENDED ? presence.running : presence.gone);
  }
  return presence;
}

void compare_with_nodes(const Cluster& cluster, const v1::Workload& workload, bool has_newer, RestorePlan& plan) {
  const auto tell = [&](const v1::Group& group, const char* what) {
    plan.differences.push_back(fmt::format("{}: revision {} {}", workload.name(), group.revision(), what));
  };
  Change change{workload};
  // The replicas may have moved on since the backup, so its rollout is not taken up.
  bool changed = workload.has_rollout();
  change.workload.clear_rollout();
  for (v1::Group& group : *change.workload.mutable_groups()) {
    const Presence presence = presence_of(cluster, group);
    const bool live = is_live(group.attempt());
    if (presence.running > 0) {
      if (!live) tell(group, "was being stopped in the backup, and still runs. It will be stopped");
      if (live && presence.gone > 0)
        tell(group, "has lost a rank. Its other ranks will be stopped, as after any failure");
      if (live && group.role() == v1::Group::PREDECESSOR) tell(group, "was being replaced. That will go on");
      continue;
    }
    if (!is_active(group) || (live && presence.gone == 0)) continue;
    changed = true;
    stop_group(group);
    group.clear_rolls_back();
    if (group.role() != v1::Group::TARGET) {
      retire_group(group);
    } else if (has_newer || workload.kind() == v1::Workload::JOB || presence.gone < group.nodes_size()) {
      tell(group, "ran in the backup, and does not now. It will stay stopped");
    } else {
      tell(group, "ran in the backup, and does not now. It will be started");
      plan.to_start.push_back(workload.name());
    }
  }
  if (changed) plan.changes.push_back(std::move(change));
}

}  // namespace

RestorePlan plan_restore(const Cluster& cluster) {
  RestorePlan plan;
  for (const auto& [id, view] : cluster.nodes) {
    if (!view.online)
      plan.differences.push_back(view.node.name() + ": the node is offline, so what it runs is not known");
  }
  const auto orphans = find_orphans(cluster, v1::RankReport::ENDED);
  for (const auto& [name, groups] : orphans)
    plan.differences.push_back(name + ": ranks run that are newer than the backup. They will go on, as orphans");
  // An orphan may hold any deployment's memory and ports, so nothing is started beside one.
  for (const auto& [name, workload] : cluster.workloads) compare_with_nodes(cluster, workload, !orphans.empty(), plan);
  return plan;
}

}  // namespace sparkd::core
