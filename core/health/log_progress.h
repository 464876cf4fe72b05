#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Finds signs of progress, and of fatal errors, in an engine's output. Pure; any thread.
namespace sparkd::core {

// Marks our own requests in an engine's access log.
inline constexpr const char* kProbeQuery = "?sparkd-probe";
// Returns whether the line only logs a scrape or a probe of ours.
bool is_own_request_line(std::string_view line);

// Tells the lines of a log that show progress from those that an engine prints whether it works or not.
class LogProgress {
 public:
  bool is_progress(std::string_view line);

 private:
  // The hashes of lines seen, each in the slot that it names. A line that has lost its slot counts as new once more.
  std::vector<uint32_t> seen_ = std::vector<uint32_t>(16384);
  bool after_frame_ = false;  // In a Python traceback, a frame's source text comes next.
};

// Returns whether the line says that the start has failed, which the engine's other processes may not have noticed.
bool is_fatal(std::string_view line);

// Notices a progress bar or a row of dots in a rank's raw output. The log shows neither until the line ends.
class PartialLine {
 public:
  // Returns whether the bytes add to a line that was begun a while ago, unlike a line that is merely written in pieces.
  bool grows(std::string_view bytes, std::chrono::milliseconds now);
  // Returns the line as it was last drawn, or nothing if it is too long to be a progress bar.
  std::string drawn() const;

 private:
  static constexpr size_t kMaxBarBytes = 512;

  std::optional<std::chrono::milliseconds> begun_;
  std::string text_;  // From the last carriage return that was followed by more.
};

}  // namespace sparkd::core
