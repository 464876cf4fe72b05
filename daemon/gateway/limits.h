#pragma once

#include <chrono>
#include <cstddef>

namespace sparkd::daemon {

// The gateway's limits on sizes and times, which the manual states. They are constant once the gateway runs, so any
// thread may read them.
struct GatewayLimits {
  using Time = std::chrono::milliseconds;

  size_t body_bytes = size_t{128} << 20U;
  size_t buffered_bytes = size_t{384} << 20U;   // The sum of the bodies that no engine has answered yet.
  size_t small_body_bytes = size_t{16} << 10U;  // A body this small is accepted beyond that sum.
  size_t usual_body_bytes = size_t{4} << 20U;   // Bodies this small may exceed that sum by a quarter.
  size_t connections = 8192;
  Time head = std::chrono::seconds(10);
  Time idle = std::chrono::seconds(120);
  Time body_pause = std::chrono::seconds(10);
  size_t body_bytes_per_second = size_t{8} << 10U;  // The slowest upload, not counting one pause.
  Time unread_reply = std::chrono::seconds(120);
  Time linger = std::chrono::seconds(10);
  Time connect = std::chrono::seconds(5);
  Time silent_engine = std::chrono::hours(2);
  Time keep_alive = std::chrono::seconds(10);
};

}  // namespace sparkd::daemon
