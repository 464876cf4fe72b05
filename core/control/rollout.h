#pragma once

#include "core/control/decision.h"

// A command on a deployment with several replicas. The replicas take turns: one that serves is not touched before all
// earlier ones are ready, and a failure leaves the later ones as they are. The first replica stores the v1::Rollout,
// so it needs no client and outlasts the controller. Pure; any thread.
namespace sparkd::core {

// The deployment's own name, and then those of its further replicas.
Strings replicas_of(const Cluster& cluster, const std::string& name);

// Notes that a revision of the first replica has yet to serve on all the others.
void mark_partial(v1::Workload& first, uint32_t revision);

// Takes the first turn, whose error is the command's own. The rollout replaces any earlier one.
Result<Decision> begin_rollout(const Cluster& cluster, Sources& sources, const std::string& name, v1::Rollout rollout);

// A rollout that brings every replica to the first one's revision `number`. If that revision has served on all of
// them, replicas that are down go first, so that one serves throughout.
v1::Rollout rollback_rollout(const Cluster& cluster, const std::string& name, uint32_t number);

// The next turn of the workload's rollout, its end, or the rollback that follows its failure. Empty while it waits.
std::vector<Change> advance_rollout(const Cluster& cluster, Sources& sources, const v1::Workload& first);

// Adds to a stop what keeps a rollout, or the rollback after one, from starting the `stopped` workload again.
void cancel_rollout(const Cluster& cluster, const std::string& stopped, Decision& decision);

}  // namespace sparkd::core
