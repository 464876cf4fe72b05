#pragma once

#include <string>
#include <vector>

#include "sparkd/v1/model.pb.h"

// Takes the prefixes of launchers and loggers off a log's lines, and notes who wrote each. Pure; any thread.
namespace sparkd::core {

struct LogEntry {
  enum class Level : unsigned char { kNone, kInfo, kWarning, kError };

  size_t number = 0;    // Of its line in the log. A line that two processes have written to gives two entries.
  std::string process;  // Empty if the line does not say.
  std::string logger;   // The call that logged it, if that logger repeats its prefix on each line of a message.
  Level level = Level::kNone;
  bool stamped = false;  // It has a logger's prefix of any kind.
  std::string text;      // With its indentation.
};

// Leaves out blank lines, and the prompts and replies that an engine has logged, since those may talk of any error.
std::vector<LogEntry> read_entries(const std::vector<v1::LogLine>& log);

}  // namespace sparkd::core
