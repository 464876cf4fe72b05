#pragma once

#include "cli/connection/client.h"

// Follows the downloads, copies and clean-ups that nodes do while the client waits. Main thread only.
namespace sparkd::cli {

// Both functions show progress and warnings, and return the last report. follow_pull() also waits for a lost
// controller, and carries on.
Result<v1::ClusterProgress> follow_pull(const Client& client, const v1::PullRequest& request);
Result<v1::ClusterProgress> follow_maintenance(const Client& client, const v1::MaintainAssetsRequest& request);

// Returns the last node's error, and prints any earlier error that differs from it.
Result<> check_nodes(const v1::ClusterProgress& progress);

}  // namespace sparkd::cli
