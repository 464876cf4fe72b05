#pragma once

#include <cstdint>
#include <mutex>
#include <optional>

#include "platform/files.h"

namespace sparkd::agent {

// The cap that the GPUs' clocks should have. It is kept in a file, since a reboot clears it and the controller may not
// be up yet. Safe to use from several threads.
class ClockCap {
 public:
  static Result<std::optional<uint32_t>> load(const Path& file);
  ClockCap(Path file, std::optional<uint32_t> stored) : file_(std::move(file)), mhz_(stored) {}

  // 0 for none.
  void want(uint32_t mhz);
  // 0 while a cap of ours is still to be lifted. Nothing where the clocks are to be left alone: the owner may have set
  // them.
  std::optional<uint32_t> wanted() const;
  void note_lifted();

 private:
  const Path file_;
  mutable std::mutex mutex_;
  std::optional<uint32_t> mhz_;
};

}  // namespace sparkd::agent
