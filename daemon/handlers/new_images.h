#pragma once

#include <thread>

#include "daemon/control/control_handle.h"
#include "daemon/control/fetches.h"

namespace sparkd::daemon {

// Starts the thread that copies each image which a job has made to the other nodes. The job counts as collecting until
// then, so a controller that restarts goes on with the copy. The thread must end before the controller does.
std::jthread distribute_images(const ControlHandle& control, OnLoop<Fetches> fetches);

}  // namespace sparkd::daemon
