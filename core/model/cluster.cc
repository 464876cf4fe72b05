#include "core/model/cluster.h"

#include <algorithm>

namespace sparkd::core {

const NodeView& Cluster::node(const std::string& id) const {
  static const NodeView unknown;
  const auto found = nodes.find(id);
  return found != nodes.end() ? found->second : unknown;
}

const v1::Workload& Cluster::workload(const std::string& name) const {
  const auto found = workloads.find(name);
  return found != workloads.end() ? found->second : v1::Workload::default_instance();
}

Strings Cluster::online_nodes() const {
  Strings ids;
  for (const auto& [id, view] : nodes) {
    if (view.online) ids.push_back(id);
  }
  std::ranges::sort(ids, {}, [&](const std::string& id) { return std::pair(!node(id).head, node(id).node.name()); });
  return ids;
}

const v1::RankReport* Cluster::report(const std::string& node_id, const std::string& attempt) const {
  const auto& ranks = node(node_id).report.ranks();
  const auto found = std::ranges::find(ranks, attempt, &v1::RankReport::attempt);
  return found != ranks.end() ? &*found : nullptr;
}

void Change::record(EventType type, const std::string& message, v1::Event::Severity severity) {
  v1::Event& event = events.emplace_back(event_of(type, message, severity));
  event.set_workload(workload.name());
  event.set_of_trial(workload.kind() == v1::Workload::TRIAL || workload.serving().selftest() ||
                     workload.serving().hidden());
}

Change begin_change(const Cluster& cluster, const std::string& name) {
  Change change{cluster.workload(name)};
  change.workload.set_name(name);
  return change;
}

const v1::Group* find_group(const v1::Workload& workload, v1::Group::Role role) {
  const auto found = std::ranges::find(workload.groups(), role, &v1::Group::role);
  return found != workload.groups().end() ? &*found : nullptr;
}

v1::Group* find_group(v1::Workload& workload, v1::Group::Role role) {
  const auto found = std::ranges::find(*workload.mutable_groups(), role, &v1::Group::role);
  return found != workload.mutable_groups()->end() ? &*found : nullptr;
}

bool occupies(const v1::Group& group, const std::string& node_id) {
  return has(group.nodes(), node_id) && (group.has_next() || !has(group.attempt().ended_on(), node_id));
}

bool wants(const v1::Group& group, const std::string& node_id) {
  return occupies(group, node_id) || (group.recovery().pending() && has(group.nodes(), node_id));
}

void stop_group(v1::Group& group) {
  group.clear_next();
  if (group.recovery().pending()) group.mutable_recovery()->clear_pending();
  if (is_live(group.attempt())) group.mutable_attempt()->set_stage(v1::Attempt::STOPPING);
}

void retire_group(v1::Group& group) {
  stop_group(group);
  group.set_role(v1::Group::RETIRED);
}

}  // namespace sparkd::core
