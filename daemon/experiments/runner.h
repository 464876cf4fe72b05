#pragma once

#include <thread>

#include "daemon/experiments/context.h"

namespace sparkd::daemon {

// Starts the thread that runs the stored experiments, one after another, since each would disturb the next. The thread
// must end before the controller does. The experiments' jobs keep running then, and the next controller picks them up.
std::jthread run_experiments(const ExperimentServices& services);

}  // namespace sparkd::daemon
