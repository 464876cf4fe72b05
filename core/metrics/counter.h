#pragma once

#include <cstdint>

namespace sparkd::core {

// Turns the readings of a hardware counter, which wraps and is reset, into a total that only grows. Pure; any thread.
class Counter {
 public:
  enum class Width : unsigned char { k32Bits, k64Bits };

  // A fall is a wrap if it goes from the last quarter of 32 bits to the first. Any other is a reset.
  uint64_t advance(uint64_t reading, Width width) {
    constexpr uint64_t kQuarter = uint64_t{1} << 30U;
    const bool wrapped = width == Width::k32Bits && last_ / kQuarter == 3 && reading < kQuarter;
    total_ += reading >= last_ ? reading - last_ : reading + (wrapped ? (4 * kQuarter) - last_ : 0);
    last_ = reading;
    return total_;
  }

 private:
  uint64_t last_ = 0;
  uint64_t total_ = 0;
};

}  // namespace sparkd::core
