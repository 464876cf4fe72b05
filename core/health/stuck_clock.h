#pragma once

#include "core/report/summary.h"

namespace sparkd::core {

// The limits of a GPU clock cap, in megahertz.
inline constexpr uint32_t kMinClockCap = 500;
inline constexpr uint32_t kMaxClockCap = 5000;

// Detects a GB10 that is stuck at 600 to 800 MHz and names no reason. That shows only under load, so the detector
// remembers it. Pure; one thread at a time.
class StuckClockDetector {
 public:
  // Call this with each sample of one GPU. `cap_mhz` is 0 for no cap.
  void judge(v1::GpuSample& gpu, uint32_t cap_mhz) {
    constexpr double kLowHertz = 1.4e9;
    constexpr int kSamplesInARow = 3;
    Strings reasons = slowdowns(gpu);
    if (cap_mhz > 0) std::erase(reasons, "clock_setting");
    const double low = cap_mhz > 0 ? std::min(kLowHertz, 0.8e6 * cap_mhz) : kLowHertz;
    if (gpu.utilization_ratio() < 0.8 || !gpu.has_clock_hertz() || !reasons.empty()) {
      in_a_row_ = 0;
    } else if (gpu.clock_hertz() >= low) {
      *this = {};
    } else {
      in_a_row_ = std::min(in_a_row_ + 1, kSamplesInARow);
      if (in_a_row_ == kSamplesInARow) stuck_hertz_ = gpu.clock_hertz();
    }
    if (stuck_hertz_ > 0) gpu.set_stuck_clock_hertz(stuck_hertz_);
  }

 private:
  int in_a_row_ = 0;
  double stuck_hertz_ = 0;
};

}  // namespace sparkd::core
