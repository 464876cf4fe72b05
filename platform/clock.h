#pragma once

#include <chrono>
#include <cstdint>

// The wall clock, for timestamps that people read. Timers use std::chrono::steady_clock.
namespace sparkd::platform {

inline int64_t unix_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

inline int64_t unix_ms() {
  return unix_ns() / 1'000'000;
}

}  // namespace sparkd::platform
