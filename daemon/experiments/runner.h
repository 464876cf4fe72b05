#pragma once

#include <thread>

#include "daemon/control/controller.h"

namespace sparkd::daemon {

// Runs the experiments one after another, since each would disturb the next. The thread must end before the controller
// does, and leaves their jobs running.
std::jthread conduct_experiments(Controller& controller);

}  // namespace sparkd::daemon
