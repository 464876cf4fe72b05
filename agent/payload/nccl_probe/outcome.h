#pragma once

#include <array>
#include <cstdint>
#include <cstdio>
#include <ctime>

#include "agent/payload/nccl_probe/nccl_api.h"

namespace nccl_probe {

// The values are the program's exit statuses. The loader and the shell use none of the last two.
enum class Verdict : uint8_t { kPassed = 0, kCannotRun = 69, kFailed = 70 };

// An outcome says how a step has ended. Ranks send each other its raw bytes. Plain data; any thread.
struct Outcome {
  Verdict verdict = Verdict::kPassed;
  std::array<char, 400> text{};
  UniqueId id{};

  bool passed() const { return verdict == Verdict::kPassed; }
};

template <typename... Values>
Outcome outcome(Verdict verdict, const char* format, Values... values) {
  Outcome made{verdict};
  if (std::snprintf(made.text.data(), made.text.size(), format, values...) < 0) made.text = {};
  return made;
}

inline double now_seconds() {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC, &now);
  return static_cast<double>(now.tv_sec) + (static_cast<double>(now.tv_nsec) / 1e9);
}

}  // namespace nccl_probe
