#pragma once

#include "cli/connection/client.h"

// Finds the controller that a verb should talk to, and starts a one-node cluster if there is none. Main thread only.
namespace sparkd::cli {

// What a verb does about the one-node cluster, on a machine that belongs to no other.
enum class LocalCluster : unsigned char {
  kLeave,   // Use it only if it runs.
  kResume,  // Start it again if it has run before.
  kCreate,
};

// Connects to $SPARKD_SOCKET, or else to $SPARKD_HOST, or else to the controller of a state folder on this machine.
Result<Client> find_controller(LocalCluster local = LocalCluster::kLeave);

// The one-node cluster is a controller and an agent on loopback, which run in the background as the user who first
// needed them.
Path local_cluster_socket();
// Starts whichever of the two daemons is not running, and returns once the node is online.
Result<Client> start_local_cluster();
// Ends both daemons. Their state stays.
Result<> end_local_cluster();

}  // namespace sparkd::cli
