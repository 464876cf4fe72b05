#pragma once

#include <chrono>
#include <cstddef>

namespace sparkd::daemon {

// docs/reference/limits.md states these.
struct GatewayLimits {
  using Time = std::chrono::milliseconds;

  size_t body_bytes = size_t{128} << 20U;
  size_t held_bytes = size_t{384} << 20U;       // Of all the bodies that no engine has answered yet.
  size_t small_body_bytes = size_t{16} << 10U;  // Such a body is taken even beyond that.
  size_t usual_body_bytes = size_t{4} << 20U;   // Such bodies may take a quarter more.
  size_t connections = 8192;
  Time head = std::chrono::seconds(10);
  Time idle = std::chrono::seconds(120);
  Time body_pause = std::chrono::seconds(10);
  size_t body_bytes_per_second = size_t{8} << 10U;  // On average, after one such pause.
  Time unread_reply = std::chrono::seconds(120);
  Time linger = std::chrono::seconds(10);
  Time connect = std::chrono::seconds(5);
  Time silent_engine = std::chrono::hours(2);
  Time keep_alive = std::chrono::seconds(10);
};

}  // namespace sparkd::daemon
