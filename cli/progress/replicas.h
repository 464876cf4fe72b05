#pragma once

#include "cli/connection/client.h"
#include "cli/sources/bundle.h"

// Each replica is a deployment to the controller. The verbs act on them all.
namespace sparkd::cli {

struct Started {
  v1::WorkloadStatus workload;
  v1::IntentReply intent;
};

// The name, and those of its further replicas.
core::Strings with_replicas(const v1::ClusterStatus& status, const std::string& name);

// Asks for a start of each, and sees them through. One that serves is not touched before the others are back.
Result<std::vector<Started>> start_each(const Client& client, const core::Strings& names, bool detached,
                                        const std::function<Result<v1::IntentReply>(const std::string&)>& ask,
                                        bool rolls_back = false);

// One for each replica.
std::vector<v1::RunRequest> requests_of(const LoadedBundle& loaded);
// Runs those, and removes the replicas that are no longer wanted. The files must have been uploaded.
Result<std::vector<Started>> deploy(const Client& client, const LoadedBundle& loaded, bool detached);

// As JSON, only the first.
void print_outcomes(const std::vector<Started>& all, bool json);

}  // namespace sparkd::cli
