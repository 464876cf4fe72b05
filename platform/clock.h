#pragma once

#include <chrono>
#include <cstdint>

// The wall clock and the monotonic clock. Any thread.
namespace sparkd::platform {

// The wall clock is for timestamps that people read, and never for timers.
inline int64_t unix_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

inline int64_t unix_ms() {
  return unix_ns() / 1'000'000;
}

// Returns the time since some moment in the past. This clock never jumps.
inline std::chrono::milliseconds monotonic_time() {
  return std::chrono::duration_cast<std::chrono::milliseconds>(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace sparkd::platform
