#pragma once

#include "daemon/experiments/context.h"

namespace sparkd::daemon {

// Measures every pending point of the experiment, on the runner's thread. A point that fails is recorded, so an error
// means that the experiment was interrupted.
Result<> measure_variants(ExperimentContext& context);

}  // namespace sparkd::daemon
