#pragma once

#include "platform/loop.h"

// Talking to systemd, by the datagrams of sd_notify(3). Without it, these do nothing.
namespace sparkd::platform {

// Says that the daemon is ready, and feeds the watchdog from `loop`, so that a loop which hangs gets it restarted.
void notify_ready(Loop& loop);
void notify_stopping();

}  // namespace sparkd::platform
