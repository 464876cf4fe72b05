#pragma once

#include <string>

#include "core/plan/resolve.h"
#include "daemon/control/control_handle.h"
#include "platform/blob_store.h"

// The handlers that act on deployments. Each returns once its intent is stored. Those that take a State run on the
// loop, and the others on the caller's thread.
namespace sparkd::daemon {

Result<> check_serves(const core::Resolved& resolved);
Result<core::Resolved> resolve_request(const ControlHandle& control, const v1::RunRequest& request);
// Resolves as above, but refuses a request whose files have not all been uploaded.
Result<core::Resolved> resolve_uploaded(const ControlHandle& control, const platform::BlobStore& blobs,
                                        const v1::RunRequest& request);

Result<v1::PlanReply> plan_deployment(const ControlHandle& control, const v1::RunRequest& request);
Result<v1::RunDiff> diff_deployment(const ControlHandle& control, const v1::RunRequest& request);
Result<v1::IntentReply> run_deployment(const ControlHandle& control, const platform::BlobStore& blobs,
                                       const v1::RunRequest& request);
Result<v1::Explanation> explain_deployment(const ControlHandle& control, const std::string& name);

Result<v1::IntentReply> start_deployment(State& state, const std::string& name);
Result<v1::IntentReply> restart_deployment(State& state, const std::string& name);
Result<v1::IntentReply> stop_deployment(State& state, const std::string& name);
Result<v1::IntentReply> remove_deployment(State& state, const std::string& name);

}  // namespace sparkd::daemon
