#pragma once

#include <string>

#include "core/plan/resolve.h"
#include "daemon/control/controller.h"
#include "sparkd/v1/client.pb.h"

// The verbs that act on deployments. Each returns once its intent is stored. Not for the loop's thread.
namespace sparkd::daemon {

Result<> check_serves(const core::Resolved& resolved);
Result<core::Resolved> resolve_request(Controller& controller, const v1::RunRequest& request);
// Refuses a request whose files have not all arrived.
Result<core::Resolved> resolve_uploaded(Controller& controller, const v1::RunRequest& request);

Result<v1::PlanReply> plan_deployment(Controller& controller, const v1::RunRequest& request);
Result<v1::Explanation> explain_deployment(Controller& controller, const std::string& name);
Result<v1::IntentReply> run_deployment(Controller& controller, const v1::RunRequest& request);
Result<v1::RunDiff> diff_deployment(Controller& controller, const v1::RunRequest& request);
Result<v1::IntentReply> start_deployment(Controller& controller, const std::string& name);
Result<v1::IntentReply> restart_deployment(Controller& controller, const std::string& name);
Result<v1::IntentReply> stop_deployment(Controller& controller, const std::string& name);
Result<v1::IntentReply> remove_deployment(Controller& controller, const std::string& name);

}  // namespace sparkd::daemon
