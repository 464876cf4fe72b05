#pragma once

#include "daemon/control/state.h"

// A deployment's revisions. This runs on the loop.
namespace sparkd::daemon {

Result<v1::History> history_of(State& state, const std::string& name);

}  // namespace sparkd::daemon
