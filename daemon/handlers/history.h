#pragma once

#include "daemon/control/state.h"

// A deployment's revisions, and the way back to one. These functions run on the loop.
namespace sparkd::daemon {

Result<v1::History> history_of(State& state, const std::string& name);
// With 0, to the other revision that served last.
Result<v1::IntentReply> roll_back(State& state, const std::string& name, uint32_t number);
// Those that were run with that wish, and have failed.
void roll_back_failures(State& state);

}  // namespace sparkd::daemon
