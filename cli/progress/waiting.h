#pragma once

#include <string>

#include "cli/connection/client.h"
#include "core/text/text.h"

// Seeing an intent through. Waiting outlasts a restart of the controller, and Ctrl-C only detaches. Main thread only.
namespace sparkd::cli {

// Makes the call again whenever the controller is lost and comes back.
Result<> outlast_controller(Client client, const std::function<Result<>(const Client&)>& call);

// Shows the start's progress until a completion has come back, unless it is `detached`. With `rolls_back`, a failed
// start is followed through the rollback that the controller then begins.
Result<v1::WorkloadStatus> see_start_through(const Client& client, const std::string& name,
                                             const v1::IntentReply& intent, bool detached, bool rolls_back = false);

// Says who can reach the engine of a deployment that is ready.
std::string way_in(const v1::WorkloadStatus& workload);
void print_outcome(const v1::WorkloadStatus& workload, const v1::IntentReply& intent, bool json);

// Both give an empty status where there is no such workload.
v1::WorkloadStatus find_workload(const v1::ClusterStatus& status, const std::string& name);
Result<v1::WorkloadStatus> status_of(const Client& client, const std::string& name);

// Waits for the deployments' ranks to end. Returns a warning for each that cannot be reached now.
Result<core::Strings> await_end(const Client& client, const core::Strings& names);

// Calls `done` with each status until it returns true. Ctrl-C detaches, and prints `advice`.
Result<> watch_until(const Client& client, const std::function<bool(const Client&, const v1::ClusterStatus&)>& done,
                     const std::string& advice = "`sparkd status` shows it, and only `sparkd stop` stops it.");

}  // namespace sparkd::cli
