#pragma once

#include <optional>

#include "core/optimize/evidence.h"

// Decides an optimization's next launch from its trials and the time left, and its verdict at the end. Pure; any
// thread.
//
// The search walks from the present settings to better ones, one step at a time. Whatever comes out ahead has had luck
// on its side, so it is launched again in turns with the present settings, and only those launches count.
namespace sparkd::core {

inline constexpr int kMaxTrials = 200;
inline constexpr size_t kLeastPairs = 2;
inline constexpr size_t kMostPairs = 5;

// For how long the first trial sends new requests. The later ones send as many.
double load_seconds(const v1::Optimization& optimization);
// How long a trial takes, from those that have run or else from the deployment's last start.
double trial_seconds(const v1::Optimization& optimization);
// With less than this budget, even a fast engine has no room for one change, its confirmation, and the deployment's
// return.
double least_budget_seconds(const v1::Optimization& optimization);
// How many trials there will be in all, as far as can be told.
int expected_trials(const v1::Optimization& optimization);

// Returns a trial with only its choices and whether it confirms, or nothing at the end. `seconds_left` is without the
// time for the deployment's return.
std::optional<v1::Trial> next_trial(const v1::Optimization& optimization, double seconds_left);
// A trial that cannot reach this score is cut short. It is 0 for one that must run to its end.
double least_score(const v1::Optimization& optimization, const v1::Trial& trial);
// Call this once there is no next trial.
v1::Optimization::Verdict conclude(const v1::Optimization& optimization);

}  // namespace sparkd::core
