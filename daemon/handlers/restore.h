#pragma once

#include "daemon/control/controller.h"

// Ending the hold that a restore leaves the controller in. Not for the loop's thread.
namespace sparkd::daemon {

v1::Differences find_differences(Controller& controller);
Result<> confirm_restore(Controller& controller, const v1::Differences& seen);

}  // namespace sparkd::daemon
