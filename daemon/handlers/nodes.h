#pragma once

#include "daemon/control/sessions.h"

// The handlers of `sparkd node`. They run on the loop.
namespace sparkd::daemon {

// Moves the node's deployments away. Without `force`, nothing changes if one of them cannot be moved.
Result<v1::NodeReply> drain_node(State& state, const v1::NodeRequest& request);
Result<v1::NodeReply> remove_node(State& state, Sessions& sessions, const v1::NodeRequest& request);
Result<> cap_clock(State& state, const v1::ClockRequest& request);

}  // namespace sparkd::daemon
