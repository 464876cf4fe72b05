#pragma once

#include "daemon/control/control_handle.h"
#include "sparkd/v1/experiments.pb.h"

// Gathers what the plan of an optimization needs. Any thread but the loop's may call these.
namespace sparkd::daemon {

// Asks the deployment's first node. The result is empty if that cannot tell.
v1::WeightFacts ask_about_weights(const ControlHandle& control, const std::string& deployment, bool times_memory);

Result<v1::Optimization> plan_optimization(const ControlHandle& control, const v1::Optimization::Request& request);

}  // namespace sparkd::daemon
