#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/diagnosis/log_entries.h"

// Gathers a log's entries into errors, and notes what became of each. It knows no causes. Pure; any thread.
namespace sparkd::core {

struct CodeFrame {
  std::string file;
  std::string line;
  std::string function;
  std::string source;
};

// One exception, or one line that stands alone, with any indented ones below it.
struct Raised {
  std::string type;                    // Empty for such a line.
  std::vector<const LogEntry*> lines;  // Its message, which begins with the type. Never empty.
  std::vector<CodeFrame> frames;       // The innermost is last.
  bool while_handling = false;         // It came while the one before was handled, which need not be its cause.
};

struct LoggedError {
  std::vector<Raised> chain;  // In the order in which they were raised. Never empty.
  bool harmless = false;      // The log calls it a warning, or says that it is ignored or concerns one request.
  bool fatal = false;         // The log says that it ends its process.
  bool uncaught = false;      // Python has printed it on the way out.
  bool survived = false;      // Ordinary work follows it.

  // The numbers of the nearest lines in which its own process shows progress.
  size_t progress_above = 0;
  size_t progress_below = SIZE_MAX;

  const LogEntry& first_line() const { return *chain.front().lines.front(); }
  bool is_line() const { return chain.front().type.empty(); }
};

// How plainly a line speaks of an error.
enum class Alarm : unsigned char { kNone, kFaint, kPlain };
Alarm alarm_of(const std::string& text);

// Returns every exception, and every other line that is not ordinary work. The result points into `entries`.
std::vector<LoggedError> read_errors(const std::vector<LogEntry>& entries);

}  // namespace sparkd::core
