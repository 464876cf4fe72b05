#pragma once

#include "daemon/experiments/context.h"

namespace sparkd::daemon {

// Measures every point that is pending. One that fails is recorded, so an error means that the workbench has halted.
Result<> measure_variants(Workbench& bench);

}  // namespace sparkd::daemon
