#pragma once

#include <functional>
#include <optional>

#include "core/admission/fit.h"
#include "core/reconcile/placement.h"

// A standby is a group's next attempt, prepared in a second sandbox with its engine parked, for the restart after a
// crash or the request that wakes an on-demand model. Pure; any thread.
namespace sparkd::core {

inline bool has_live_standby(const v1::Group& group) {
  return group.has_standby() && is_live(group.standby().attempt());
}
// Returns the group as it would be with its standby's sandbox and attempt.
v1::Group as_standby(const v1::Group& group);

bool is_standby_due(const Cluster& cluster, const v1::Workload& workload);
// `launch` is that of the target's revision.
Change prepare_standby(const Cluster& cluster, const std::string& name, const v1::Launch& launch, AttemptInputs inputs);
// Follows the reports of the group's standby. One that is given up joins the workload as a retired group. Returns
// whether anything changed.
bool tend_standby(const Cluster& cluster, Change& change, v1::Group& group);
// Returns a rank of the group, which is about to be released, that may need the memory of a standby on its node.
std::optional<Shortage> find_standby_in_the_way(const Cluster& cluster, const std::string& workload,
                                                const v1::Group& group);

using PlanAttempt = std::function<Result<v1::Plan>(const v1::Group&, const AttemptInputs&)>;
// Plans the group's next attempt. If the standby was prepared for just that plan, `inputs` gets its attempt's id.
Result<v1::Plan> plan_next_attempt(const v1::Group& group, AttemptInputs& inputs, const PlanAttempt& plan);
// Makes the attempt the group's, in the standby's sandbox if it is the standby's. The group's own must have ended.
void enter_attempt(v1::Group& group, v1::Attempt attempt);

// A restored controller does not know the standbys that were made after its backup. They serve nothing, so they go.
void remove_unknown_standbys(const NodeView& node, v1::DesiredState& desired);

// Returns how far the standby's ranks are, taken together.
v1::Parking describe_standby(const Cluster& cluster, const v1::Group& group);

}  // namespace sparkd::core
