#pragma once

#include "cli/connection/client.h"

// Finds the controller that a verb should talk to. Main thread only.
namespace sparkd::cli {

// What a verb does about the one-node cluster, on a machine that belongs to no other.
enum class LocalCluster : unsigned char {
  kLeave,   // Use it only if it runs.
  kResume,  // Start it again if it has run before.
  kCreate,
};

// Connects to $SPARKD_SOCKET, or else to $SPARKD_HOST, or else to the controller of a state folder on this machine.
Result<Client> find_controller(LocalCluster local = LocalCluster::kLeave);

}  // namespace sparkd::cli
