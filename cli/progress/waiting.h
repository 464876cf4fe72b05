#pragma once

#include <string>

#include "cli/connection/client.h"
#include "core/text/text.h"

// Seeing an intent through. Waiting outlasts a restart of the controller, and Ctrl-C only detaches.
namespace sparkd::cli {

// Makes the call again whenever the controller is lost and comes back.
Result<> outlast_controller(Client client, const std::function<Result<>(const Client&)>& call);

// Shows the start's progress until a completion has come back, unless it is `detached`.
Result<v1::WorkloadStatus> see_start_through(const Client& client, const std::string& name,
                                             const v1::IntentReply& intent, bool detached);

// After a start has failed: waits for the rollback that the controller then begins, if any. It always fails.
Result<> see_rollback_through(const Client& client, const std::string& name, const v1::IntentReply& failed,
                              Error failure);

void print_outcome(const v1::WorkloadStatus& workload, const v1::IntentReply& intent, bool json);

Result<v1::WorkloadStatus> status_of(const Client& client, const std::string& name);

// Waits for the deployments' ranks to end. Returns a warning for each that cannot be reached now.
Result<core::Strings> await_end(const Client& client, const core::Strings& names);

// Calls `done` with each status until it returns true. Ctrl-C detaches, and prints `advice`.
Result<> watch_until(const Client& client, const std::function<bool(const Client&, const v1::ClusterStatus&)>& done,
                     const std::string& advice = "`sparkd status` shows it, and only `sparkd stop` stops it.");

}  // namespace sparkd::cli
