#pragma once

#include "core/model/cluster.h"

// How a deployment goes on serving through a stop or an update. Pure; any thread.
namespace sparkd::core {

std::chrono::seconds wait_timeout(const v1::Serving& serving);
std::chrono::seconds drain_timeout(const v1::Serving& serving);
std::string_view name_of(v1::Serving::Expose expose);

// Settings belong to a revision. This puts those of the revision in charge into force; every commit calls it.
void settle_settings(v1::Workload& workload);
const v1::Serving& settings_of(const v1::Workload& workload, const v1::Group& group);

// The differences, in words. Empty if the two mean the same.
Strings describe_changes(const v1::Serving& before, const v1::Serving& after);

// The first replica has the deployment's own name.
std::string replica_name(const std::string& deployment, uint32_t number);
// The name by which the gateway knows the workload and its other replicas.
const std::string& deployment_of(const v1::Workload& workload);

inline bool is_rolling_out(const v1::Workload& workload) {
  return workload.has_rollout() && workload.rollout().state() == v1::Rollout::RUNNING;
}

// Fails while an optimization has the workload's nodes.
Result<> check_not_lent(const v1::Workload& workload);

// The same for the nodes of any deployment that shares one with the workload, which must have a target.
Result<> check_nodes_not_lent(const Cluster& cluster, const v1::Workload& workload);

// The group that requests should go to, if any.
const v1::Group* serving_group(const v1::Workload& workload);
inline const v1::Group* serving_group(const Cluster& cluster, const std::string& name) {
  return serving_group(cluster.workload(name));
}

// The requests in flight for which the group's stop is held back.
uint32_t draining_requests(const Cluster& cluster, const v1::Workload& workload, const v1::Group& group);

// Whether clients come through the gateway, so that a new group should be ready before the one that serves is stopped.
bool wants_overlap(const Cluster& cluster, const std::string& name, const v1::Launch& launch);
// Whether the nodes have the memory for the group beside the one that serves.
bool fits_beside(const Cluster& cluster, const std::string& name, const v1::Group& group, const v1::ModelFacts& model);

}  // namespace sparkd::core
