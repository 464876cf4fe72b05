#include "core/reconcile/timing.h"

#include <algorithm>

#include "core/reconcile/fast_start.h"
#include "core/reconcile/ledger.h"

namespace sparkd::core {

void stamp_stages(const Cluster& cluster, v1::Workload& workload, int64_t unix_ms) {
  for (v1::Incident& incident : *workload.mutable_incidents()) {
    if (incident.unix_ms() == 0) incident.set_unix_ms(unix_ms);
  }
  for (v1::Group& group : *workload.mutable_groups()) {
    v1::Attempt& attempt = *group.mutable_attempt();
    if (workload.kind() == v1::Workload::JOB && !is_live(attempt) && attempt.ended_unix_ms() == 0)
      attempt.set_ended_unix_ms(unix_ms);
    if (!is_live(attempt) || attempt.stage_unix_ms_size() > attempt.stage()) continue;
    while (attempt.stage_unix_ms_size() <= attempt.stage()) attempt.add_stage_unix_ms(unix_ms);
    if (attempt.stage() != v1::Attempt::READY) continue;
    workload.set_last_start_seconds(static_cast<double>(std::max<int64_t>(1, unix_ms - attempt.stage_unix_ms(0))) /
                                    1000);
    group.mutable_outcome()->set_start_seconds(workload.last_start_seconds());
    group.mutable_outcome()->set_ready_unix_ms(unix_ms);
    *workload.mutable_last_start() = *group.mutable_outcome()->mutable_ledger() = ledger_of(cluster, group, unix_ms);
    note_plain_start(workload, group);
  }
}

std::vector<v1::Amount> startup_times(const v1::Attempt& attempt, int64_t unix_ms) {
  std::vector<v1::Amount> times;
  const auto& stamps = attempt.stage_unix_ms();
  for (const int stage : {v1::Attempt::PREPARING, v1::Attempt::RELEASED}) {
    if (!is_live(attempt) || stage >= stamps.size()) break;
    const int64_t ended = stage + 1 < stamps.size() ? stamps[stage + 1] : unix_ms;
    v1::Amount& time = times.emplace_back();
    time.set_name(stage == v1::Attempt::PREPARING ? "preparing" : "starting");
    time.set_value(static_cast<double>(std::max<int64_t>(0, ended - stamps[stage])) / 1000);
  }
  return times;
}

}  // namespace sparkd::core
