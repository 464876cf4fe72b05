#pragma once

#include <string>

#include "core/plan/resolve.h"
#include "daemon/control/control_handle.h"
#include "platform/blob_store.h"

// The handlers that act on deployments. core/control/commands.h decides, and each returns once that is stored. Those
// that take a State run on the loop, and the others on the caller's thread.
namespace sparkd::daemon {

// The request with the cluster's tuned files, unless it has chosen its own.
Result<v1::DeployRequest> deploy_request(State& state, const v1::RunRequest& request);
Result<> check_serves(const core::Resolved& resolved);
Result<core::Resolved> resolve_request(const ControlHandle& control, const v1::RunRequest& request);
// Resolves as above, but refuses a request whose files have not all been uploaded.
Result<core::Resolved> resolve_uploaded(const ControlHandle& control, const platform::BlobStore& blobs,
                                        const v1::RunRequest& request);

Result<v1::PlanReply> plan_deployment(const ControlHandle& control, const v1::RunRequest& request);
Result<v1::RunDiff> diff_deployment(const ControlHandle& control, const v1::RunRequest& request);
Result<v1::IntentReply> run_deployment(const ControlHandle& control, const platform::BlobStore& blobs,
                                       const v1::RunRequest& request,
                                       const std::optional<v1::Outcome>& pins = std::nullopt);
Result<v1::Explanation> explain_deployment(const ControlHandle& control, const std::string& name);

Result<v1::RunRequest> request_of_deployment(State& state, const std::string& name);
Result<v1::IntentReply> start_deployment(State& state, const std::string& name);
Result<v1::IntentReply> restart_deployment(State& state, const std::string& name, bool skip_drain);
Result<v1::IntentReply> roll_back_deployment(State& state, const std::string& name, uint32_t revision);
Result<v1::IntentReply> stop_deployment(State& state, const std::string& name, bool skip_drain);
Result<v1::IntentReply> remove_deployment(State& state, const std::string& name, bool skip_drain);

}  // namespace sparkd::daemon
