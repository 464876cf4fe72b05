#pragma once

#include <algorithm>
#include <chrono>

#include "sparkd/v1/model.pb.h"

// The timeouts by which hangs are judged. Pure; any thread.
namespace sparkd::core {

// The defaults hold for a `hang_timeout_s` of 300. Another value stretches or shrinks them in proportion.
struct HealthLimits {
  using Duration = std::chrono::milliseconds;
  static constexpr Duration kHangTimeout = std::chrono::seconds(300);
  static constexpr Duration kStallTimeout = std::chrono::seconds(40);    // Outlasts a 15 s link cut and TCP's back-off.
  static constexpr Duration kMinStallTimeout = std::chrono::seconds(4);  // The agent takes two samples in this time.
  static constexpr Duration kProbeInterval = std::chrono::seconds(10);   // The interval only ever shrinks.

  explicit HealthLimits(const v1::Supervision& given) {
    if (given.hang_timeout_s() != 0) hang_timeout = std::chrono::seconds(given.hang_timeout_s());
    const auto scaled = [&](Duration limit) { return limit * hang_timeout.count() / kHangTimeout.count(); };
    stall_timeout = std::max(scaled(kStallTimeout), kMinStallTimeout);
    probe_interval = std::min(scaled(kProbeInterval), kProbeInterval);
    if (given.probe_interval_s() != 0) probe_interval = std::chrono::seconds(given.probe_interval_s());
  }

  // Returns the time without progress that ranks get if they may be at work. One autotune has taken 48 minutes.
  Duration busy() const { return std::max<Duration>(hang_timeout, std::chrono::hours(6)); }

  Duration hang_timeout = kHangTimeout;  // The time without progress after which a start or an engine is judged.
  Duration stall_timeout;                // The shorter time that applies if the ranks are plainly frozen or idle.
  Duration probe_interval;
};

}  // namespace sparkd::core
