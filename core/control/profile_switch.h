#pragma once

#include "core/control/decision.h"

// The step from the deployments that serve to those of a profile. The attempts that a profile starts name each other
// and what they displace, so the switch needs no client and outlasts the controller. Pure; any thread.
namespace sparkd::core {

// Makes the switch once all of the workload's profile is prepared, and calls it off once one of its attempts has
// failed, or has been stopped or replaced. Empty while it waits, and for a workload that waits for no profile.
std::vector<Change> advance_profile(const Cluster& cluster, const v1::Workload& workload);

// Stops the displaced workloads and the members' earlier revisions. The members start once those have ended.
std::vector<Change> take_over(const Cluster& cluster, const Strings& members, const Strings& displaced);

// Ends the workload's part in a switch. What it served before stays. Nothing if it has no part in one.
std::optional<Change> call_off(const Cluster& cluster, const v1::Workload& workload, const std::string& why);

// Notes that the deployment's replicas are as a profile has them, whatever became of its last rollout.
void even_out(v1::Workload& first);

}  // namespace sparkd::core
