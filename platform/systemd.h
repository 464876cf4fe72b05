#pragma once

#include "platform/loop.h"

// Reports a daemon's state to systemd. Outside systemd these functions do nothing. Any thread.
namespace sparkd::platform {

// Says that the daemon is ready, and feeds the watchdog from `loop`, so that systemd restarts a daemon whose loop
// hangs.
void notify_ready(Loop& loop);
void notify_stopping();

}  // namespace sparkd::platform
