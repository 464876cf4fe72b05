#pragma once

#include "cli/connection/client.h"

namespace sparkd::cli {

// What a verb does about the one-node cluster, on a machine that belongs to no other.
enum class LocalCluster : unsigned char {
  kLeave,   // Use it only if it runs.
  kResume,  // Start it again if it has run before.
  kCreate,
};

// By $SPARKD_SOCKET, or else by the state folders on this machine.
Result<Client> find_controller(LocalCluster local = LocalCluster::kLeave);

}  // namespace sparkd::cli
