#pragma once

#include <string>
#include <string_view>

#include "agent/rank/executor.h"

namespace sparkd::agent {

// Reads the stream of GET /containers/ID/logs?timestamps=1: frames of an 8-byte header, a timestamp and a line.
class LogFrames {
 public:
  // The lines that `data` completes.
  LogLines feed(std::string_view data);

 private:
  std::string unread_;
};

}  // namespace sparkd::agent
