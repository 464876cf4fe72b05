#pragma once

#include "cli/connection/client.h"
#include "cli/sources/bundle.h"

// Following a command on a deployment and its replicas. The controller carries the command out, and the client only
// watches. Main thread only.
namespace sparkd::cli {

struct Started {
  v1::WorkloadStatus workload;
  v1::IntentReply intent;
  bool waits = false;  // The replica's turn has not come yet.
};

// The deployment's name, and those of its further replicas.
core::Strings with_replicas(const v1::ClusterStatus& status, const std::string& name);

// Shows each replica's start in turn. Returns the replicas in their order.
Result<std::vector<Started>> follow(const Client& client, const std::string& name, const v1::IntentReply& reply,
                                    bool detached, bool rolls_back = false);

// Runs the recipe, and follows that. Its files must have been uploaded.
Result<std::vector<Started>> deploy(const Client& client, const LoadedBundle& loaded, bool detached);

// JSON shows only the first replica.
void print_outcomes(const std::vector<Started>& all, bool json);

}  // namespace sparkd::cli
