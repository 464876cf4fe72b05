#pragma once

#include <chrono>
#include <string>

#include "core/reconcile/placement.h"

// Whether, and when, a group that has failed is started again.
namespace sparkd::core {

inline constexpr uint32_t kUsualBudget = 5;
inline constexpr uint32_t kMostStrikes = 2;
// Each gives one restart back.
inline constexpr std::chrono::minutes kHealthyPeriod{10};
// After this many, the next strike is no longer "in a row".
inline constexpr uint32_t kPeriodsThatClearStrikes = 36;

uint32_t restarts_left(const v1::Group& group);

struct Response {
  bool restarts = false;
  bool gives_up = false;  // It would restart, but for the budget or the strikes.
  std::string words;
};
// For a group whose attempt has failed, and has its ending.
Response respond_to_failure(const v1::Group& group);

// What a pending restart waits for. Empty once it is due.
std::string restart_awaits(const Cluster& cluster, const std::string& name, const v1::Group& group);
// The deployments whose restart is due.
Strings due_restarts(const Cluster& cluster);
// Those that were run with the wish to roll back, and have failed for good.
Strings due_rollbacks(const Cluster& cluster);
// `launch` is that of the target's revision. Nothing if the restart cannot be planned, and that is known already.
std::optional<Change> begin_restart(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                                    const AttemptInputs& inputs);

}  // namespace sparkd::core
