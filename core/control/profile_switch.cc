#include "core/control/profile_switch.h"

#include "core/control/rollout.h"
#include "core/reconcile/fast_start.h"
#include "core/reconcile/profile_wait.h"
#include "core/reconcile/serving.h"

namespace sparkd::core {
namespace {

const v1::Attempt* find_waiting_attempt(const v1::Workload& workload) {
  for (const v1::Group& group : workload.groups()) {
    for (const v1::Attempt* attempt : {&group.attempt(), &group.next()}) {
      if (awaits_profile(*attempt)) return attempt;
    }
  }
  return nullptr;
}

void end_wait(v1::Workload& workload) {
  for (v1::Group& group : *workload.mutable_groups()) {
    for (v1::Attempt* attempt : {group.mutable_attempt(), &coming_attempt(group)}) {
      attempt->clear_prepares_with();
      attempt->clear_displaces();
    }
  }
}

// The workload that is still to start that attempt, or "".
std::string owner_of(const Cluster& cluster, const std::string& attempt) {
  for (const auto& [name, workload] : cluster.workloads) {
    const v1::Group* target = find_group(workload, v1::Group::TARGET);
    if (target != nullptr && coming_attempt(*target).id() == attempt && is_live(coming_attempt(*target))) return name;
  }
  return "";
}

// As in an update, the engine is imported while the earlier ones still serve.
bool is_prepared(const Cluster& cluster, const std::string& name) {
  const v1::Group& group = *find_group(cluster.workloads.at(name), v1::Group::TARGET);
  const auto is_prepared_on = [&](const std::string& node) {
    const v1::RankReport* report = cluster.report(node, group.attempt().id());
    return cluster.node(node).online && report != nullptr && report->phase() == v1::RankReport::PREPARED;
  };
  return !group.has_next() && std::ranges::all_of(group.nodes(), is_prepared_on) && !is_importing(cluster, group);
}

std::vector<Change> call_off_all(const Cluster& cluster) {
  std::vector<Change> changes;
  for (const auto& [name, workload] : cluster.workloads) {
    if (auto change = call_off(cluster, workload, "not all of it could be prepared")) {
      change->events.back().set_severity(v1::Event::WARNING);
      changes.push_back(*std::move(change));
    }
  }
  return changes;
}

void stop_displaced(const Cluster& cluster, const Strings& displaced, Decision& decision) {
  const auto may_run = [](const v1::Group& it) { return is_active(it) || it.rolls_back(); };
  Strings stopped;
  for (const std::string& name : displaced) {
    const v1::Workload& workload = cluster.workload(name);
    if (workload.kind() != v1::Workload::SERVICE || std::ranges::none_of(workload.groups(), may_run)) continue;
    std::optional<Change> change = stop_workload(cluster, name).value_or(Intent()).change;
    if (!change) continue;
    change->events.back().set_message("stopping, for a profile");
    decision.changes.push_back(*std::move(change));
    stopped.push_back(name);
  }
  for (const std::string& name : stopped) cancel_rollout(cluster, name, decision);
}

}  // namespace

std::vector<Change> advance_profile(const Cluster& cluster, const v1::Workload& workload) {
  const v1::Attempt* waiting = find_waiting_attempt(workload);
  if (waiting == nullptr) return {};
  Strings members;
  for (const std::string& attempt : waiting->prepares_with()) members.push_back(owner_of(cluster, attempt));
  if (has(members, "")) return call_off_all(cluster);
  if (!std::ranges::all_of(members, [&](const std::string& it) { return is_prepared(cluster, it); })) return {};
  return take_over(cluster, members, {waiting->displaces().begin(), waiting->displaces().end()});
}

std::vector<Change> take_over(const Cluster& cluster, const Strings& members, const Strings& displaced) {
  Decision decision;
  stop_displaced(cluster, displaced, decision);
  for (const std::string& name : members) {
    v1::Workload& workload = decision.change_to(cluster, name).workload;
    end_wait(workload);
    if (v1::Group* predecessor = find_group(workload, v1::Group::PREDECESSOR)) retire_group(*predecessor);
    if (const std::string first = deployment_of(workload); cluster.workloads.contains(first))
      even_out(decision.change_to(cluster, first).workload);
  }
  Strings awaited;
  for (const auto& [name, workload] : cluster.workloads) {
    for (const v1::Group& group : decision.workload(cluster, name).groups()) {
      if (group.attempt().stage() == v1::Attempt::STOPPING) awaited.push_back(group.attempt().id());
    }
  }
  // An engine sizes its cache by the memory that goes while it loads, so those on one node start one after another.
  for (const std::string& name : members) {
    if (has(displaced, name)) continue;
    Change& change = decision.change_to(cluster, name);
    v1::Attempt& attempt = *find_group(change.workload, v1::Group::TARGET)->mutable_attempt();
    attempt.mutable_awaits()->Assign(awaited.begin(), awaited.end());
    awaited.push_back(attempt.id());
    change.record(EventType::kProfile, "all of its profile is prepared, and takes over");
  }
  return std::move(decision.changes);
}

std::optional<Change> call_off(const Cluster& cluster, const v1::Workload& workload, const std::string& why) {
  if (find_waiting_attempt(workload) == nullptr) return std::nullopt;
  Change change{workload};
  v1::Group* target = find_group(change.workload, v1::Group::TARGET);
  if (target != nullptr && awaits_profile(coming_attempt(*target))) {
    if (find_group(workload, v1::Group::PREDECESSOR) != nullptr) {
      change = *keep_predecessor(cluster, workload.name()).change;
    } else {
      // With no room made for it, not even a reboot is a reason to try it again.
      stop_group(*target);
      target->mutable_attempt()->clear_rank_failures();
    }
  }
  end_wait(change.workload);
  change.record(EventType::kProfile, "its profile is called off: " + why);
  return change;
}

void even_out(v1::Workload& first) {
  if (is_rolling_out(first)) return;
  first.clear_uneven();
  first.clear_rollout();
}

}  // namespace sparkd::core
