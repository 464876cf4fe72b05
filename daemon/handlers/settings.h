#pragma once

#include "daemon/control/state.h"

namespace sparkd::daemon {

// The handler of `sparkd config`, which sets one of the cluster's settings. It runs on the loop.
Result<v1::ClusterSettings> configure(State& state, const v1::Setting& setting);

}  // namespace sparkd::daemon
