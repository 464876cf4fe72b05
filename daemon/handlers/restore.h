#pragma once

#include "daemon/control/state.h"

// The handlers that confirm a restore, until which the controller is held. They run on the loop.
namespace sparkd::daemon {

// Lists how the restored state differs from what the nodes run.
v1::Differences find_differences(const core::Cluster& cluster);
// Ends the hold, unless the differences are no longer those that the user has seen.
Result<> confirm_restore(State& state, const v1::Differences& seen);

}  // namespace sparkd::daemon
