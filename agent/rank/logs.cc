#include "agent/rank/logs.h"

#include <deque>

#include "core/diagnosis/clues.h"
#include "core/health/log_progress.h"
#include "core/text/text.h"

namespace sparkd::agent {
namespace {

bool is_scrape(const v1::LogLine& line) {
  return core::is_own_request_line(line.text());
}

// A stretch at the end of the log.
struct LogRange {
  std::optional<uint32_t> tail;
  int64_t since_ns = 0;
  size_t skipped = 0;  // How many lines at exactly `since_ns` to leave out.
};

// Looks further and further back, until it has seen `wanted` lines that are not scrapes.
Result<LogRange> find_range(Executor& executor, const RankInstance& instance, uint32_t wanted,
                            const std::stop_token& stop) {
  constexpr uint32_t kGrowth = 32;
  constexpr uint32_t kMaxTail = 100'000;
  for (LogRange range{wanted};;
       range.tail = *range.tail < kMaxTail ? std::optional(*range.tail * kGrowth) : std::nullopt) {
    std::deque<int64_t> times;
    size_t skipped = 0;
    bool any_scrape = false;
    const LogSink note = [&](const LogLines& lines) {
      for (const v1::LogLine& line : lines) {
        if (is_scrape(line)) {
          any_scrape = true;
          continue;
        }
        times.push_back(line.unix_ns());
        if (times.size() <= wanted) continue;
        skipped = times[0] == times[1] ? skipped + 1 : 0;
        times.pop_front();
      }
      return true;
    };
    TRY(executor.logs(instance, {.tail = range.tail}, note, stop));
    if (!any_scrape || stop.stop_requested()) return range;
    if (times.size() == wanted) return LogRange{range.tail, times.front(), skipped};
    if (!range.tail) return range;
  }
}

}  // namespace

LogLines read_log_end(Executor& executor, const RankInstance& instance, const std::stop_token& stop) {
  constexpr uint32_t kLines = 4000;
  constexpr size_t kMaxBytes = platform::kMiB;
  constexpr size_t kMaxLineBytes = 16384;
  std::deque<v1::LogLine> kept;
  size_t bytes = 0;
  const LogSink keep = [&](LogLines lines) {
    for (v1::LogLine& line : lines) {
      if (is_scrape(line)) continue;
      if (line.text().size() > kMaxLineBytes) line.set_text(core::truncate_line(line.text()));
      bytes += kept.emplace_back(std::move(line)).text().size();
      for (; bytes > kMaxBytes; kept.pop_front()) bytes -= kept.front().text().size();
    }
    return true;
  };
  (void)executor.logs(instance, {.tail = kLines}, keep, stop);
  return {std::make_move_iterator(kept.begin()), std::make_move_iterator(kept.end())};
}

Result<> read_log(Executor& executor, const RankInstance& instance, const LogQuery& query, const LogSink& sink,
                  const std::stop_token& stop) {
  LogRange range = query.tail > 0U ? TRY(find_range(executor, instance, *query.tail, stop)) : LogRange{query.tail};
  const LogSink filter = [&](LogLines lines) {
    std::erase_if(lines, [&](const v1::LogLine& it) { return it.unix_ns() < range.since_ns || is_scrape(it); });
    for (; range.skipped > 0 && !lines.empty(); --range.skipped) lines.erase(lines.begin());
    return sink(std::move(lines));
  };
  return executor.logs(instance, {query.follow, range.tail}, filter, stop);
}

}  // namespace sparkd::agent
