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

inline v1::PhaseMark mark_of(v1::StartPhase phase, int64_t unix_ms) {
  v1::PhaseMark mark;
  mark.set_phase(phase);
  mark.set_unix_ms(unix_ms);
  return mark;
}

// The version of a release candidate or a nightly build counts as that of its release.
inline bool is_in(const v1::VersionRange& range, const std::string& version) {
  const std::vector<int64_t> numbers = version_numbers(version);
  return numbers >= version_numbers(range.since()) &&
         (range.before().empty() || numbers < version_numbers(range.before()));
}

}  // namespace sparkd::core
