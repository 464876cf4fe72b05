#pragma once

#include <array>
#include <string>
#include <string_view>

#include "agent/runtime/executor.h"

// Parses Docker's multiplexed output streams. Pure; use each LogFrames from one thread.
namespace sparkd::agent {

// Parses a time like 2026-01-31T12:00:00.123456789Z into nanoseconds. A time zone is ignored.
int64_t parse_timestamp(const std::string& text);

// Reads the stream of GET /containers/ID/logs?timestamps=1: frames of an 8-byte header, a timestamp and a line.
// Docker cuts a line into frames of 16 KiB, and they are joined again, so that a secret in it can be found.
class LogFrames {
 public:
  // Returns the lines that `data` completes.
  LogLines feed(std::string_view data);
  // Returns the lines that have not ended.
  LogLines finish();

 private:
  std::string unread_;
  std::array<v1::LogLine, 2> open_;  // The unfinished lines of standard output and error.
};

// Takes the whole frames of one of Docker's multiplexed streams off the front of `unread`.
void take_frames(std::string& unread, const std::function<void(std::string_view frame, bool standard_error)>& each);

}  // namespace sparkd::agent
