#pragma once

#include <chrono>
#include <string>

#include "core/reconcile/placement.h"

// Whether, and when, a group that has failed is started again. Pure; any thread.
namespace sparkd::core {

inline constexpr uint32_t kDefaultMaxRestarts = 5;
inline constexpr uint32_t kMaxStrikes = 2;
// Each healthy period gives one restart back.
inline constexpr std::chrono::minutes kHealthyPeriod{10};
// A strike is a kill by the guard or an unclean reboot. After this many healthy periods, earlier strikes are forgotten.
inline constexpr uint32_t kPeriodsThatClearStrikes = 36;

uint32_t restarts_left(const v1::Group& group);

struct Response {
  bool restarts = false;
  bool gives_up = false;  // The group would restart, but for the budget or the strikes.
  std::string words;
};
// What follows the failure of the group's attempt, whose `ending` must be set.
Response respond_to_failure(const v1::Group& group);

// What a pending restart waits for. Empty once it is due.
std::string restart_awaits(const Cluster& cluster, const std::string& name, const v1::Group& group);
bool is_restart_due(const Cluster& cluster, const v1::Workload& workload);
// Whether the workload was run with --rollback-on-failure, and has failed for good.
bool is_rollback_due(const v1::Workload& workload);

// `launch` is that of the target's revision. Nothing if the restart cannot be planned, and that is known already.
std::optional<Change> begin_restart(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                                    AttemptInputs inputs);

// Whether a node went down uncleanly while a revision that has never served was loading. Such a start is not tried
// again, and the revision that served last takes its place.
bool may_have_frozen_a_node(const v1::Group& group);
// Whether the target's nodes are online and idle again, with the links that it had or after a fair wait for those.
bool are_nodes_back(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                    const AttemptInputs& inputs);

}  // namespace sparkd::core
