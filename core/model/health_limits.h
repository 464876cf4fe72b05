#pragma once

#include <algorithm>
#include <chrono>

#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

// All follow from the recipe's `hang_timeout_s`.
struct HealthLimits {
  explicit HealthLimits(const v1::Supervision& given)
      : hang_timeout(std::chrono::seconds(given.hang_timeout_s() != 0 ? given.hang_timeout_s() : 300)),
        stall_timeout(std::max<std::chrono::milliseconds>(hang_timeout * 2 / 15, std::chrono::seconds(4))),
        probe_interval(given.probe_interval_s() != 0
                           ? std::chrono::seconds(given.probe_interval_s())
                           : std::min<std::chrono::milliseconds>(hang_timeout / 30, std::chrono::seconds(10))) {}

  // Without progress, for ranks that may be at work: one autotune has taken 48 minutes. A hung collective spins too.
  std::chrono::milliseconds busy() const {
    return std::max<std::chrono::milliseconds>(hang_timeout, std::chrono::hours(6));
  }

  std::chrono::milliseconds hang_timeout;  // Without progress, before a start or a busy engine is judged.
  // The same where no rank can be working. At 40 s, it outlasts a link that is down for 15 s and TCP's back-off after.
  std::chrono::milliseconds stall_timeout;
  std::chrono::milliseconds probe_interval;
};

}  // namespace sparkd::core
