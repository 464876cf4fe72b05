#pragma once

#include "daemon/control/controller.h"

// Taking a node out of service. For the loop alone.
namespace sparkd::daemon {

// Unless it is forced, it changes nothing where a deployment cannot be moved.
Result<v1::NodeReply> drain_node(State& state, const v1::NodeRequest& request);
Result<v1::NodeReply> remove_node(Controller& controller, const v1::NodeRequest& request);
Result<> cap_clock(Controller& controller, const v1::ClockRequest& request);

}  // namespace sparkd::daemon
