#include "agent/runtime/executor.h"

namespace sparkd::agent {

void add_log_lines(LogLines& lines, int64_t unix_ns, std::string_view text) {
  if (text.ends_with('\n')) text.remove_suffix(1);
  const core::Strings pieces = core::split(text, '\r');
  for (const std::string& piece : pieces) {
    if (piece.empty() && pieces.size() > 1) continue;
    v1::LogLine& line = lines.emplace_back();
    line.set_unix_ns(unix_ns);
    line.set_text(piece);
  }
}

}  // namespace sparkd::agent
