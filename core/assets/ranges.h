#pragma once

#include <chrono>
#include <string>

#include "core/text/sizes.h"

// Divides a file's download into ranges. Pure; any thread.
namespace sparkd::core {

inline constexpr uint64_t kSmallestRange = kMiB / 4;
inline constexpr uint64_t kLargestRange = 4 * kMiB;

// Tells whether so many bytes are worth several connections.
inline bool is_worth_dividing(uint64_t bytes) {
  return bytes > 2 * kLargestRange;
}

// Returns the value of a Range header.
std::string range_of(uint64_t offset, uint64_t size);

// Returns that value for one stream's next request of a file of which `done` bytes have come. "" asks for all of it.
std::string next_range(uint64_t done, uint64_t size);

// Returns the size of a connection's next range, from its last one's size and time. A range is to take a few seconds at
// most, since an interruption loses it. `share` is the connection's part of what is left, so that all end together.
uint64_t range_size(uint64_t last_size, std::chrono::milliseconds last_time, uint64_t share);

}  // namespace sparkd::core
