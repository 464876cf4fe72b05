#pragma once

#include "daemon/experiments/context.h"

namespace sparkd::daemon {

// From the check of the recipe's back end to the benchmark of the published file.
Result<> carry_out_tuning(Workbench& bench);

// Stops the shards that are under way, and keeps what they have timed.
Result<> recall_shards(Workbench& bench);

}  // namespace sparkd::daemon
