#include "core/reconcile/ledger.h"

#include <cmath>

#include "core/model/secrets.h"
#include "core/model/startup.h"

namespace sparkd::core {
namespace {

// When each phase began, by the controller's clock.
using Timeline = std::map<int64_t, v1::StartPhase>;

v1::StartPhase phase_at(const Timeline& timeline, int64_t unix_ms) {
  return std::prev(timeline.upper_bound(unix_ms))->second;
}

// The two clocks are set side by side at the release, which both have seen. A standby's marks are older than its start.
Timeline timeline_of(const v1::Attempt& attempt, const v1::RankReport& report, int64_t end) {
  const int64_t begin = attempt.stage_unix_ms(0);
  const bool released = attempt.stage_unix_ms_size() > v1::Attempt::RELEASED;
  const int64_t release = released ? std::clamp(attempt.stage_unix_ms(v1::Attempt::RELEASED), begin, end) : end;
  const int64_t offset = released && report.released_unix_ms() > 0 ? release - report.released_unix_ms() : 0;
  Timeline timeline{{begin, v1::WAITING}};
  for (const v1::PhaseMark& mark : report.marks())
    timeline[std::clamp(mark.unix_ms() + offset, begin, release)] = mark.phase();
  if (!released) return timeline;
  const auto enter = [&](v1::StartPhase phase, int64_t on_node) {
    if (on_node + offset >= release) timeline[std::min(on_node + offset, end)] = phase;
  };
  timeline[release] = attempt.has_probe() ? v1::PROBE : attempt.plan().first_phase();
  if (attempt.has_probe()) enter(attempt.plan().first_phase(), report.log().nccl_unix_ms());
  for (const v1::PhaseMark& mark : report.log().marks()) enter(mark.phase(), mark.unix_ms());
  return timeline;
}

Timeline overall(const std::vector<Timeline>& ranks) {
  Timeline whole;
  for (const Timeline& rank : ranks) whole.insert(rank.begin(), rank.end());
  for (auto& entry : whole) {
    const auto works = [&](const Timeline& it) { return phase_at(it, entry.first) != v1::WAITING; };
    const auto working = std::ranges::find_if(ranks, works);
    entry.second = working != ranks.end() ? phase_at(*working, entry.first) : v1::WAITING;
  }
  return whole;
}

v1::PhaseTimes times_of(const Timeline& timeline, int64_t end) {
  std::map<v1::StartPhase, int64_t> sums;
  for (auto it = timeline.begin(); it != timeline.end(); ++it)
    sums[it->second] += (std::next(it) != timeline.end() ? std::next(it)->first : end) - it->first;
  v1::PhaseTimes times;
  times.set_last(timeline.rbegin()->second);
  for (const auto& [phase, ms] : sums) {
    if (ms == 0) continue;
    v1::PhaseTimes::Entry& entry = *times.add_entries();
    entry.set_phase(phase);
    entry.set_ms(ms);
  }
  return times;
}

const v1::RankReport& report_or_none(const Cluster& cluster, const v1::Group& group, int rank) {
  const v1::RankReport* report = cluster.report(group.nodes(rank), group.attempt().id());
  return report != nullptr ? *report : v1::RankReport::default_instance();
}

}  // namespace

v1::Ledger ledger_of(const Cluster& cluster, const v1::Group& group, int64_t unix_ms) {
  const v1::Attempt& attempt = group.attempt();
  v1::Ledger ledger;
  if (attempt.stage_unix_ms().empty() || group.nodes().empty()) return ledger;
  const bool ready = attempt.stage_unix_ms_size() > v1::Attempt::READY;
  const int64_t end =
      std::max(ready ? attempt.stage_unix_ms(v1::Attempt::READY) : unix_ms, attempt.stage_unix_ms(0) + 1);
  std::vector<Timeline> timelines;
  for (int rank = 0; rank < group.nodes_size(); ++rank) {
    timelines.push_back(timeline_of(attempt, report_or_none(cluster, group, rank), end));
    *ledger.add_ranks() = times_of(timelines.back(), end);
  }
  *ledger.mutable_whole() = times_of(overall(timelines), end);
  const std::optional<std::string> doubt = start_finding(cluster, group, kDoubtedStart);
  ledger.set_fast(!doubt && start_finding(cluster, group, kFastStart));
  ledger.set_parked(ledger.fast() && !start_finding(cluster, group, kUnparkedStart));
  ledger.set_plain_reason(doubt.value_or(attempt.plain_reason()));
  return ledger;
}

v1::Ledger last_start_of(const v1::Workload& workload) {
  if (workload.has_last_start()) return workload.last_start();
  v1::Ledger ledger;
  *ledger.mutable_whole() = times_of({{0, v1::UNRECORDED}}, std::llround(workload.last_start_seconds() * 1000));
  return ledger;
}

bool has_logged(const Cluster& cluster, const v1::Group& group, int rank, v1::StartPhase phase) {
  return std::ranges::any_of(report_or_none(cluster, group, rank).log().marks(),
                             [&](const v1::PhaseMark& it) { return it.phase() >= phase; });
}

std::optional<std::string> start_finding(const Cluster& cluster, const v1::Group& group, std::string_view words) {
  for (int rank = 0; rank < group.nodes_size(); ++rank) {
    for (const v1::Finding& it : report_or_none(cluster, group, rank).log().findings()) {
      if (it.subject() == kStartSubject && it.value().starts_with(words))
        return Masker(group.attempt().plan()).line(it.value().substr(words.size()));
    }
  }
  return std::nullopt;
}

double seconds_left(const v1::PhaseTimes& so_far, const v1::PhaseTimes& last) {
  // Compiling and profiling take turns, and a rank that waits has done what it could.
  int from = so_far.last() == v1::PROFILE ? v1::COMPILE : so_far.last();
  if (from == v1::WAITING && !so_far.entries().empty()) from = so_far.entries().rbegin()->phase() + 1;
  int64_t left = 0;
  for (const v1::PhaseTimes::Entry& it : last.entries()) {
    if (it.phase() == v1::UNRECORDED)
      left += std::max<int64_t>(0, it.ms() - total_ms(so_far));
    else if (it.phase() >= std::max<int>(from, v1::CONTAINER))
      left += std::max<int64_t>(0, it.ms() - ms_in(so_far, it.phase()));
  }
  return static_cast<double>(left) / 1000;
}

}  // namespace sparkd::core
