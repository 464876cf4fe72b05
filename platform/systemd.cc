#include "platform/systemd.h"

#include <systemd/sd-daemon.h>

namespace sparkd::platform {

void notify_ready(Loop& loop) {
  sd_notify(0, "READY=1");
  if (uint64_t limit_us = 0; sd_watchdog_enabled(0, &limit_us) > 0)
    loop.every(std::chrono::milliseconds((limit_us / 4000) + 1), [] { sd_notify(0, "WATCHDOG=1"); });
}

void notify_stopping() {
  sd_notify(0, "STOPPING=1");
}

}  // namespace sparkd::platform
