#include "core/assets/ranges.h"

#include <fmt/format.h>

#include <algorithm>

namespace sparkd::core {

std::string range_of(uint64_t offset, uint64_t size) {
  return fmt::format("bytes={}-{}", offset, offset + size - 1);
}

// The Hub refuses to send some hundred gigabytes at once.
std::string next_range(uint64_t done, uint64_t size) {
  if (size > 50 * kGiB) return range_of(done, std::min(kGiB, size - done));
  return done > 0 ? fmt::format("bytes={}-", done) : "";
}

uint64_t range_size(uint64_t last_size, std::chrono::milliseconds last_time, uint64_t share) {
  constexpr uint64_t kAimMs = 2000;
  const uint64_t at_last_rate = last_size * kAimMs / std::max<int64_t>(1, last_time.count());
  return std::clamp(std::min(at_last_rate, share), kSmallestRange, kLargestRange);
}

}  // namespace sparkd::core
