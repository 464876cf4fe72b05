#pragma once

#include "daemon/experiments/context.h"

// Tunes MoE kernels, in shards that run as jobs on the idle nodes. The runner's thread calls these functions.
namespace sparkd::daemon {

// Runs a tuning, from the check of the recipe's MoE back end to the benchmark of the published file.
Result<> run_tuning(ExperimentContext& context);

// Stops the shards that are under way, and keeps what they have timed.
Result<> stop_shards(ExperimentContext& context);

}  // namespace sparkd::daemon
