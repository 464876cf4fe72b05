#pragma once

#include <string>
#include <vector>

#include "platform/net.h"

namespace sparkd::daemon {

// Returns the addresses at which agents can reach a controller that listens on `listen`. The management network comes
// first, because a node is known by the address that it dials from, and clients must reach that. Any thread.
std::vector<std::string> reachable_addresses(const platform::Endpoint& listen);

}  // namespace sparkd::daemon
