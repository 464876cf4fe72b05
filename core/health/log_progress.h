#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace sparkd::core {

// Marks our own requests in an engine's access log.
inline constexpr const char* kProbeQuery = "?sparkd-probe";
// Whether the engine has only logged a scrape or a probe of ours.
bool is_own_request_line(std::string_view line);

// Tells the lines of a log that show progress from those that an engine prints whether it works or not.
class LogProgress {
 public:
  bool is_progress(std::string_view line);

 private:
  // Hashes, each in the slot that it names. A line that has lost its slot counts as new once more.
  std::vector<uint32_t> seen_ = std::vector<uint32_t>(16384);
  bool after_frame_ = false;  // In a Python traceback, a frame's source text comes next.
};

// Whether the engine has said that its start is over, which its other processes may not have noticed.
bool is_fatal(std::string_view line);

// Notices a progress bar or a row of dots in a rank's raw output. Its log shows neither until the line ends.
class PartialLine {
 public:
  // Whether the bytes add to a line that was begun a while ago. A line that is merely written in pieces does not.
  bool grows(std::string_view bytes, std::chrono::milliseconds now);

 private:
  std::optional<std::chrono::milliseconds> begun_;
};

}  // namespace sparkd::core
