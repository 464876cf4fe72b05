#pragma once

#include <functional>

#include "daemon/control/controller.h"

namespace sparkd::daemon {

// Prepares the trial, and calls `write` with its status after each change, until that returns false. Then the trial is
// removed. Not for the loop's thread.
Result<> run_trial(Controller& controller, const v1::TrialRequest& request,
                   const std::function<bool(const v1::WorkloadStatus&)>& write);

// Those whose clients were lost with an earlier controller.
void remove_trials(State& state);

}  // namespace sparkd::daemon
