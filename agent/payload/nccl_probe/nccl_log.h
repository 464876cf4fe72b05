#pragma once

#include <array>

namespace nccl_probe {

// Captures NCCL's own log, which alone tells the transport and the reason for an error. Readers share one buffer, so
// threads should take turns.
class NcclLog {
 public:
  using Text = std::array<char, 200>;

  // The log must be made before NCCL is loaded.
  NcclLog();

  // Each returns an empty text if the log has no such line.
  Text transport() const;
  Text first_warning() const;

 private:
  Text rest_of_line(const char* start) const;

  int file_;
};

}  // namespace nccl_probe
