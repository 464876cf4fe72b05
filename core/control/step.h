#pragma once

#include "core/control/on_demand.h"

// The one function that decides every change which no user's command makes. Pure; any thread.
namespace sparkd::core {

struct Step {
  std::string workload;                 // The one that the step is about. Empty if the cluster is at rest.
  Result<std::vector<Change>> changes;  // To be committed together.
  Holds holds;                          // Set once the cluster is at rest.
};

// The next thing to do. In order of precedence, that is:
//   1. what the nodes' reports mean for a workload: a release, readiness, a failure, an end
//   (core/reconcile/reconcile.h)
//   2. the switch to a profile that is prepared, or the end of one that never will be (profile_switch.h)
//   3. a restart that is due, a rollback after a failed start, or a stand-in's return to its own port
//   4. the next turn of a rollout (rollout.h)
//   5. a load, an eviction or an unload for the gateway (on_demand.h)
// A drain needs no step: it is a stop whose order desired_state() holds back. Workloads in `blocked` are passed over.
Step step(const Cluster& cluster, Sources& sources, const std::map<std::string, Error>& blocked);

}  // namespace sparkd::core
