#pragma once

#include "core/reconcile/ports.h"
#include "daemon/control/state.h"

// What `run` does to the deployment that has its name. These functions run on the loop.
namespace sparkd::daemon {

struct DeployRequest {
  const v1::RunRequest& request;
  const core::Resolved& resolved;
  core::Strings moves;  // What the names in the launch stand for now, where that has changed.
  v1::ModelFacts model;
};

Result<v1::RunDiff> diff_of(State& state, const DeployRequest& deploy);
Result<v1::IntentReply> carry_out(State& state, const DeployRequest& deploy);

// With the tuned files that the request chooses, or else the cluster's.
Result<core::Submission> submission_of(State& state, const v1::RunRequest& request);

}  // namespace sparkd::daemon
