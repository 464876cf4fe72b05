#pragma once

#include "daemon/control/state.h"

namespace sparkd::daemon {

// `sparkd config`. For the loop alone.
Result<v1::ClusterSettings> configure(State& state, const v1::Setting& setting);

}  // namespace sparkd::daemon
