#pragma once

#include "cli/connection/client.h"

// The one-node cluster: a controller and an agent on loopback, which run in the background as the user who first needed
// them. Main thread only.
namespace sparkd::cli {

Path local_cluster_socket();
// Starts whichever of the two daemons is not running, and returns once the node is online.
Result<Client> start_local_cluster();
// Ends both daemons. Their state stays.
Result<> end_local_cluster();

}  // namespace sparkd::cli
