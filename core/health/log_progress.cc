#include "core/health/log_progress.h"

#include <utility>

#include <re2/re2.h>

#include "core/text/text.h"

namespace sparkd::core {

bool is_own_request_line(std::string_view line) {
  static const RE2 access(R"(GET /metrics(?: HTTP/1\.1\S*| [\d.]+) \S*\d{3}\b)");
  if (line.ends_with(": all slots are idle")) return true;  // llama.cpp prints this after each request.
  if (contains(line, kProbeQuery)) return true;
  return contains(line, "GET /metrics ") && RE2::PartialMatch(printable(line), access);
}

bool LogProgress::is_progress(std::string_view line) {
  static const RE2 routine(
      R"((GET|POST|HEAD|PUT|DELETE|OPTIONS) +"?/|(?i:\b(received|added|aborted|abort|finished) request\b)|)"
      R"(throughput|SpecDecoding metrics|cache hit rate|(Decode|Prefill) batch|all slots are idle|cancel task|)"
      R"(Health check failed)");
  // The pattern matches dates, times of day, a bar's elapsed time and rate, uptimes in brackets, and ids.
  static const RE2 incidental(
      R"(\[[\d:]+<[^\]]*\]|\[ *\d+\.\d+\]|\+(\d+[hms])+|\d{2,4}[-/]\d\d([-/]\d\d)?[ T]+\d\d:[\d:.,]+|\d+:\d\d[\d:.,]*|)"
      R"(^\d+\.\d\d\.\d{3}\.\d{3}|\b1\d{9}(\d{3}|\.\d+)?\b|pid=\d+|\b[0-9a-f-]{12,}\b)");
  static const RE2 complaint(R"((?i:warn|error|waiting|retry|timed out|timeout|No available)|^[WE]\d{4}|^\[[WE])");
  static const RE2 number(R"(\d+)");
  // A request of ours that times out can itself draw a traceback from a server that hangs.
  static const RE2 frame(R"(File "[^"]*", line \d+)");
  static const RE2 traceback(
      R"(Traceback \(most recent|\w(Error|Exception)(:|$)|Exception (occurred|in )|(of|The) (the )?above exception|)"
      R"((^|[\])] ) *[-~^]+$)");
  constexpr size_t kMaxLineLength = 2048;
  std::string text = printable(line.substr(0, kMaxLineLength));
  const bool is_source = std::exchange(after_frame_, RE2::PartialMatch(text, frame));
  if (is_source || after_frame_ || RE2::PartialMatch(text, traceback) || RE2::PartialMatch(text, routine)) return false;
  const bool complains = RE2::PartialMatch(text, complaint);
  RE2::GlobalReplace(&text, incidental, "");
  // A complaint that only counts its tries, or the seconds, is the same one.
  if (complains) RE2::GlobalReplace(&text, number, "");
  if (trim(text).empty()) return false;
  const uint64_t hash = std::hash<std::string_view>()(trim(text));
  const auto mark = static_cast<uint32_t>(hash >> 32U) | 1U;
  return std::exchange(seen_[hash % seen_.size()], mark) != mark;
}

bool is_fatal(std::string_view line) {
  static const RE2 fatal(
      R"((EngineCore|WorkerProc) failed to start|Engine core initialization failed|Scheduler hit an exception|)"
      R"(Fatal Python error: |Watchdog caught collective operation timeout|exiting due to model loading error)",
      RE2::Latin1);
  return RE2::PartialMatch({line.data(), line.size()}, fatal);
}

bool PartialLine::grows(std::string_view bytes, std::chrono::milliseconds now) {
  constexpr std::chrono::milliseconds kAWhile{500};
  if (!begun_ || contains(bytes, "\n")) begun_ = bytes.ends_with('\n') ? std::nullopt : std::optional(now);
  for (const char byte : bytes) {
    if (byte == '\n' || (text_.ends_with('\r') && byte != '\r')) text_.clear();
    if (text_.size() > kMaxBarBytes) text_.pop_back();
    if (byte != '\n') text_ += byte;
  }
  return begun_ && now - *begun_ >= kAWhile;
}

// A part of a line could hold a part of a secret, which cannot be masked.
std::string PartialLine::drawn() const {
  return text_.size() > kMaxBarBytes || !contains(text_, "%") ? "" : std::string(trim(text_));
}

}  // namespace sparkd::core
