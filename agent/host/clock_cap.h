#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include "platform/files.h"

namespace sparkd::agent {

// Holds the cap that the GPUs' clocks should have. The cap is kept in a file, since a reboot clears it and the
// controller may not be up yet. Any thread but the loop may call it.
class ClockCap {
 public:
  static Result<std::optional<uint32_t>> load(const Path& file);
  ClockCap(Path file, std::optional<uint32_t> stored) : file_(std::move(file)), mhz_(stored) {}

  // A cap of 0 means none.
  void want(uint32_t mhz);
  // Returns 0 while our cap is still to be lifted, and nothing if the clocks are to be left as the owner set them.
  std::optional<uint32_t> wanted() const;
  void note_lifted();

 private:
  const Path file_;
  mutable std::mutex mutex_;
  std::optional<uint32_t> mhz_;
};

}  // namespace sparkd::agent
