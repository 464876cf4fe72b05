#pragma once

#include <thread>

#include "daemon/control/controller.h"

namespace sparkd::daemon {

// Brings the outputs of jobs that have ended into the blob store, for as long as the thread lives. It must end before
// the controller does.
std::jthread collect_outputs(Controller& controller);

}  // namespace sparkd::daemon
