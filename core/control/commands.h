#pragma once

#include "core/control/deploy.h"

// The user's commands on a whole deployment. One with several replicas becomes a rollout. Pure; any thread.
namespace sparkd::core {

// `drift` is by replica. See Candidate::drift.
Result<Decision> run_deployment(const Cluster& cluster, Sources& sources, const v1::DeployRequest& request,
                                std::map<std::string, Strings> drift = {});
// Also takes up an update that has not reached every replica.
Result<Decision> start_deployment(const Cluster& cluster, Sources& sources, const std::string& name);
Result<Decision> restart_deployment(const Cluster& cluster, Sources& sources, const std::string& name, bool skip_drain);
// Revision 0 stands for the last good one. The number of replicas stays, unless that revision divided the same nodes
// into another.
Result<Decision> roll_back_deployment(const Cluster& cluster, Sources& sources, const std::string& name,
                                      uint32_t number);

// Both take a job's name too, and cancel the rollout that the workload is part of.
Result<Decision> stop_deployment(const Cluster& cluster, const std::string& name, bool skip_drain = false);
Result<Decision> remove_deployment(const Cluster& cluster, const std::string& name, bool skip_drain = false);

}  // namespace sparkd::core
