#pragma once

#include <array>

namespace probe {

// NCCL's own log, which alone tells the transport and the reason for an error.
class NcclLog {
 public:
  using Text = std::array<char, 200>;

  // Before NCCL is loaded.
  NcclLog();

  // Both are empty where the log has none.
  Text transport() const;
  Text first_warning() const;

 private:
  Text rest_of_line(const char* start) const;

  int file_;
};

}  // namespace probe
