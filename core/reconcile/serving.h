#pragma once

#include "core/model/cluster.h"

// How a deployment goes on serving through a stop or an update.
namespace sparkd::core {

std::chrono::seconds wait_timeout(const v1::Serving& serving);
std::string_view name_of(v1::Serving::Expose expose);

// Settings belong to a revision. This puts those of the one in charge into force, and follows every change.
void settle_settings(v1::Workload& workload);
const v1::Serving& settings_of(const v1::Workload& workload, const v1::Group& group);

// In words. Empty if they mean the same.
Strings describe_changes(const v1::Serving& before, const v1::Serving& after);

// The first has the deployment's own name.
std::string replica_name(const std::string& deployment, uint32_t number);
// The name by which the gateway knows it and its other replicas.
const std::string& deployment_of(const v1::Workload& workload);

// The group that requests should go to, if any.
const v1::Group* serving_group(const v1::Workload& workload);
inline const v1::Group* serving_group(const Cluster& cluster, const std::string& name) {
  return cluster.workloads.contains(name) ? serving_group(cluster.workloads.at(name)) : nullptr;
}

// Those for which the group's stop is held back.
uint32_t draining_requests(const Cluster& cluster, const v1::Workload& workload, const v1::Group& group);

// Whether clients come through the gateway, so that a new group should be ready before the one that serves is stopped.
bool wants_overlap(const Cluster& cluster, const std::string& name, const v1::Launch& launch);
// Whether the memory is there for that.
bool fits_beside(const Cluster& cluster, const std::string& name, const v1::Group& group, const v1::ModelFacts& model);

}  // namespace sparkd::core
