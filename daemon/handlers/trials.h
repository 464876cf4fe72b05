#pragma once

#include <functional>

#include "daemon/control/control_handle.h"
#include "platform/blob_store.h"

// Trials: ranks that are prepared but start no engine, as for `sparkd shell`, and that last as long as their client.
namespace sparkd::daemon {

// Prepares the trial, and calls `write` with its status after each change until that returns false. The trial is then
// removed. Blocks, so the loop must not call it.
Result<> run_trial(const ControlHandle& control, const platform::BlobStore& blobs, const v1::TrialRequest& request,
                   const std::function<bool(const v1::WorkloadStatus&)>& write);

// Removes the trials whose clients were lost with an earlier controller. Runs on the loop.
void remove_trials(State& state);

}  // namespace sparkd::daemon
