#pragma once

#include "core/text/text.h"
#include "sparkd/v1/model.pb.h"

// The words that planner, controller and agent share about a start. Pure; any thread.
namespace sparkd::core {

inline bool wants_fast_start(const v1::Supervision& given) {
  return !given.has_fast_start() || given.fast_start();
}

inline std::string name_of(v1::StartPhase phase) {
  return lower(v1::StartPhase_Name(phase));
}

// The subject of the findings in which a rank says how it has imported its engine, and how their values begin.
inline constexpr const char* kStartSubject = "start";
inline constexpr const char* kFastStart = "fast start";
inline constexpr const char* kUnparkedStart = "fast start, imported at the release";
inline constexpr const char* kDoubtedStart = "plain start, since ";

// A mark that changes nothing is left out. So is one that is out of order, as when a log is read again.
inline void add_mark(google::protobuf::RepeatedPtrField<v1::PhaseMark>& marks, v1::StartPhase phase, int64_t unix_ms) {
  constexpr int kMaxMarks = 256;
  if (!marks.empty() && (marks.rbegin()->phase() == phase || marks.rbegin()->unix_ms() > unix_ms)) return;
  if (marks.size() >= kMaxMarks) marks.RemoveLast();
  v1::PhaseMark& mark = *marks.Add();
  mark.set_phase(phase);
  mark.set_unix_ms(unix_ms);
}

inline int64_t total_ms(const v1::PhaseTimes& times) {
  int64_t total = 0;
  for (const v1::PhaseTimes::Entry& it : times.entries()) total += it.ms();
  return total;
}

inline int64_t ms_in(const v1::PhaseTimes& times, v1::StartPhase phase) {
  const auto found = std::ranges::find(times.entries(), phase, &v1::PhaseTimes::Entry::phase);
  return found != times.entries().end() ? found->ms() : 0;
}

// The length of a start in seconds, without what it had to fetch or wait for.
inline double own_seconds(const v1::PhaseTimes& times) {
  const int64_t ms = total_ms(times) - ms_in(times, v1::WAITING) - ms_in(times, v1::FETCH) - ms_in(times, v1::COPY);
  return static_cast<double>(ms) / 1000;
}

// The version of a release candidate or a nightly build counts as that of its release.
inline bool is_in(const v1::VersionRange& range, const std::string& version) {
  const std::vector<int64_t> numbers = version_numbers(version);
  return numbers >= version_numbers(range.since()) &&
         (range.before().empty() || numbers < version_numbers(range.before()));
}

}  // namespace sparkd::core
