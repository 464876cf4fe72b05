#include "core/reconcile/status.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/admission/fit.h"
#include "core/assets/asset.h"
#include "core/health/hang.h"
#include "core/model/fault.h"
#include "core/model/health_limits.h"
#include "core/model/secrets.h"
#include "core/reconcile/ledger.h"
#include "core/reconcile/orphans.h"
#include "core/reconcile/profile_wait.h"
#include "core/reconcile/recovery.h"
#include "core/reconcile/serving.h"
#include "core/reconcile/standby.h"
#include "core/reconcile/timing.h"

namespace sparkd::core {
namespace {

using Status = v1::WorkloadStatus;

void set_reason(Status& status, Status::Reason code, const std::string& text) {
  status.set_reason_code(code);
  status.set_reason(text);
}

v1::Phase rank_phase(const v1::Attempt& attempt, const v1::RankReport* report) {
  constexpr std::array kByReport{v1::Phase::PREPARING, v1::Phase::PREPARING, v1::Phase::PREPARED, v1::Phase::STARTING,
                                 v1::Phase::READY,     v1::Phase::STOPPED,   v1::Phase::STOPPED};
  if (report == nullptr) return is_live(attempt) ? v1::Phase::PENDING : v1::Phase::STOPPING;
  if (report->phase() >= v1::RankReport::ENDED)
    return report->has_fault() && attempt.has_fault() ? v1::Phase::FAILED : v1::Phase::STOPPED;
  if (!is_live(attempt)) return v1::Phase::STOPPING;
  if (attempt.stage() == v1::Attempt::READY) return v1::Phase::READY;
  return report->phase() < 0 ? v1::Phase::PENDING : kByReport.at(report->phase());
}

// While the engine loads, its log says more than the probe can.
void add_log_summary(const v1::LogSummary& summary, const Masker& mask, v1::RankStatus& rank) {
  v1::LogSummary& log = *rank.mutable_log() = summary;
  for (v1::Finding& finding : *log.mutable_findings()) finding.set_value(mask.line(finding.value()));
  log.clear_marks();
  log.clear_bar();
  if (rank.phase() != v1::Phase::STARTING) {
    log.clear_phase();
    log.clear_percent();
  } else if (!summary.bar().empty() && rank.activity().empty()) {
    rank.set_activity(mask.line(summary.bar()));
  } else if (!log.phase().empty() && rank.activity().empty()) {
    rank.set_activity(log.has_percent() ? fmt::format("{}: {}%", log.phase(), log.percent()) : log.phase());
  }
}

v1::GroupStatus group_status(const Cluster& cluster, const v1::Group& group, int64_t unix_ms) {
  const v1::Attempt& attempt = group.attempt();
  v1::GroupStatus status;
  status.set_id(group.id());
  status.set_role(group.role());
  status.set_revision(group.revision());
  status.set_attempt(attempt.id());
  status.set_next_attempt(group.next().id());
  status.set_stage(attempt.stage());
  status.set_rolls_back(group.rolls_back());
  status.set_follows(attempt.follows());
  status.set_stands_in(attempt.stands_in());
  status.set_relieves(attempt.relieves());
  status.set_replaces(attempt.replaces());
  status.set_recovering(group.recovery().pending() || !group.next().replaces().empty());
  status.set_endpoint(attempt.plan().endpoint());
  status.set_network(attempt.plan().network());
  if (attempt.has_probe()) {
    *status.mutable_probe() = attempt.probe();
    for (std::string& node : *status.mutable_probe()->mutable_nodes()) node = cluster.node(node).node.name();
  }
  *status.mutable_other_endpoints() = attempt.plan().other_endpoints();
  if (attempt.has_fault()) *status.mutable_fault() = attempt.fault();
  for (v1::Amount& time : startup_times(attempt, unix_ms)) *status.add_stage_seconds() = std::move(time);
  const Masker mask(attempt.plan());
  for (const std::string& id : group.nodes()) {
    const v1::RankReport* report = cluster.report(id, attempt.id());
    const bool ended = has(attempt.ended_on(), id);
    v1::RankStatus& rank = *status.add_ranks();
    const int index = status.ranks_size() - 1;
    rank.set_rank(index < attempt.plan().ranks_size() ? attempt.plan().ranks(index).spec().rank()
                  : report != nullptr                 ? report->rank()
                                                      : index);
    rank.set_node(cluster.removed_nodes.contains(id) ? "(removed)" : cluster.node(id).node.name());
    rank.set_phase(ended && report == nullptr ? v1::Phase::STOPPED : rank_phase(attempt, report));
    const bool settled = ended && (group.role() != v1::Group::RETIRED || has(group.removed_from(), id));
    if (settled) continue;
    if (ended) rank.set_phase(v1::Phase::REMOVING);
    if (!cluster.node(id).online) {
      if (!ended) rank.set_phase(v1::Phase::UNKNOWN);
      *rank.mutable_error() = to_fault(node_is_offline().value());
    } else if (report != nullptr) {
      rank.set_activity(mask.line(report->activity()));
      add_log_summary(report->log(), mask, rank);
      if (rank.phase() == v1::Phase::STARTING && rank.activity().empty() && index < attempt.plan().ranks_size() &&
          attempt.plan().ranks(index).release().has_probe())
        rank.set_activity("loading");
      *rank.mutable_transfers() = report->transfers();
      if (!rank.transfers().empty()) rank.set_activity(describe(*rank.transfers().rbegin()));
      *rank.mutable_warnings() = report->warnings();
      if (is_live(attempt)) rank.set_memory_bytes(report->vitals().memory_bytes());
      if (report->has_step_error() && is_live(attempt)) *rank.mutable_step_error() = mask(report->step_error());
      if (report->has_error()) *rank.mutable_error() = mask(report->error());
      for (const v1::Amount& held : cluster.node(id).report.health().nvml().memory_bytes()) {
        if (held.name() == attempt.id()) rank.set_gpu_memory_bytes(static_cast<uint64_t>(held.value()));
      }
    }
  }
  return status;
}

v1::Phase phase_of(const v1::Group& group, const v1::GroupStatus& status) {
  const v1::Attempt& attempt = group.attempt();
  if (group.role() == v1::Group::RETIRED) return v1::Phase::REMOVING;
  if (group.has_next()) return group.next().restart() ? v1::Phase::RESTARTING : v1::Phase::PREPARING;
  if (group.recovery().pending()) return v1::Phase::RESTARTING;
  if (attempt.stage() == v1::Attempt::READY) return v1::Phase::READY;
  if (is_live(attempt) && attempt.restart()) return v1::Phase::RESTARTING;
  if (is_live(attempt)) return attempt.stage() == v1::Attempt::PREPARING ? v1::Phase::PREPARING : v1::Phase::STARTING;
  if (attempt.has_fault()) return v1::Phase::FAILED;
  return std::ranges::any_of(status.ranks(), is_awaited) ? v1::Phase::STOPPING : v1::Phase::STOPPED;
}

std::string describe_replacement(const v1::GroupStatus& old, const v1::GroupStatus& next) {
  if (!next.relieves().empty()) return fmt::format("it serves at {} until it is ready on its own port", old.endpoint());
  const char* goal = next.stage() == v1::Attempt::PREPARING ? "prepared" : "ready";
  if (old.revision() == next.revision())
    return fmt::format("revision {} is moving, and serves until its new ranks are {}", old.revision(), goal);
  return fmt::format("revision {} serves until revision {} is {}", old.revision(), next.revision(), goal);
}

// The first thing that the user should know, if there is any.
void explain(v1::WorkloadStatus& status) {
  const v1::GroupStatus& first = status.groups(0);
  if (status.phase() == v1::Phase::FAILED) {
    *status.mutable_fault() = first.fault();
    set_reason(status, Status::FAILURE, one_line(to_error(first.fault())));
    return;
  }
  for (const v1::GroupStatus& group : status.groups()) {
    for (const v1::RankStatus& rank : group.ranks()) {
      if (!rank.has_error()) continue;
      const char* pending = group.stage() == v1::Attempt::STOPPING ? "; the rank is stopped once that is mended" : "";
      set_reason(status, Status::RANK_UNREACHABLE,
                 fmt::format("rank {} on {}: {}{}", rank.rank(), rank.node(), rank.error().cause(), pending));
      return;
    }
  }
  for (const v1::RankStatus& rank : first.ranks()) {
    if (!rank.has_step_error()) continue;
    *status.mutable_fault() = rank.step_error();
    set_reason(status, Status::HOOK_FAILED,
               fmt::format("rank {} on {}: {}", rank.rank(), rank.node(), rank.step_error().cause()));
  }
  for (const v1::GroupStatus& group : status.groups()) {
    if (group.role() == v1::Group::PREDECESSOR && group.stage() == v1::Attempt::READY) {
      set_reason(status, Status::REPLACING, describe_replacement(group, first));
    } else if (group.draining_requests() > 0) {
      set_reason(
          status, Status::DRAINING,
          fmt::format("revision {} is finishing {}", group.revision(), count_of(group.draining_requests(), "request")));
    } else if (group.role() == v1::Group::REJECTED && group.has_fault() && status.phase() != v1::Phase::RESTARTING) {
      *status.mutable_fault() = group.fault();
      if (group.fault().see_log())
        status.mutable_fault()->set_remedy(
            fmt::format("read `sparkd logs {} --rejected`, mend the cause, and run the recipe again", status.name()));
      set_reason(status, Status::REJECTED,
                 fmt::format("revision {} was not applied: {}", group.revision(), one_line(to_error(group.fault()))));
    }
  }
}

std::string with_response(const v1::Workload& workload, const v1::Group& group, const std::string& reason) {
  const auto incident = std::ranges::find(workload.incidents(), group.attempt().id(), &v1::Incident::attempt);
  if (group.rolls_back())
    return fmt::format("{}; revision {} returns once the nodes are back", reason, workload.last_good_revision());
  const bool gave_up = incident != workload.incidents().end() && respond_to_failure(group).gives_up;
  return gave_up ? fmt::format("{}; {}", reason, incident->response()) : reason;
}

// Adds what sparkd itself waits for, doubts or has given up on.
void explain_recovery(const Cluster& cluster, const v1::Workload& workload, const v1::Group& group,
                      v1::WorkloadStatus& status) {
  const v1::Attempt& attempt = group.attempt();
  status.set_restarts_left(restarts_left(group));
  status.set_hung(attempt.hung() && is_live(attempt));
  const auto last = std::ranges::find(workload.incidents(), attempt.follows(), &v1::Incident::attempt);
  if (status.phase() == v1::Phase::FAILED) {
    set_reason(status, Status::FAILURE, with_response(workload, group, status.reason()));
  } else if (group.recovery().pending()) {
    const std::string awaits = restart_awaits(cluster, workload.name(), group);
    const std::string& obstacle = group.recovery().obstacle();
    *status.mutable_fault() = attempt.fault();
    set_reason(status, Status::FAILURE,
               one_line(to_error(attempt.fault())) + (!awaits.empty()     ? "; the restart waits for " + awaits
                                                      : !obstacle.empty() ? "; cannot restart yet: " + obstacle
                                                                          : ""));
  } else if (!is_live(attempt)) {
    return;
  } else if (const auto shortage =
                 attempt.awaits_memory() ? find_shortage(cluster, workload.name(), group) : std::nullopt) {
    set_reason(status, Status::WAITING_FOR_MEMORY,
               fmt::format("waiting for memory on {}: {}", cluster.node(group.nodes(shortage->rank)).node.name(),
                           shortage->error.cause));
  } else if (attempt.stage() != v1::Attempt::READY && last != workload.incidents().end() &&
             status.reason_code() == Status::NO_REASON) {
    set_reason(status, Status::FAILURE, one_line(to_error(last->fault())));
  }
  const std::optional<GroupVitals> vitals =
      attempt.stage() == v1::Attempt::READY ? vitals_of(cluster, group) : std::nullopt;
  const auto stalled = vitals ? std::min(vitals->quiet, vitals->unanswered) : std::chrono::milliseconds();
  if (vitals) status.set_unanswered_seconds(std::floor(std::chrono::duration<double>(stalled).count()));
  if (const auto hang = status.hung() ? find_hang(cluster, group) : std::nullopt) {
    set_reason(status, Status::HUNG, fmt::format("rank {}: {}; `on_hang` is warn", hang->rank, hang->error.cause));
  } else if (const auto keyless = find_missing_key(cluster, group)) {
    *status.mutable_fault() = to_fault(*keyless);
    set_reason(status, Status::WANTS_KEY, one_line(*keyless));
  } else if (const auto slow = describe_slow_start(cluster, group)) {
    set_reason(status, Status::SLOW_START, *slow);
  } else if (stalled >= HealthLimits(attempt.plan().supervision()).stall_timeout / 2) {
    set_reason(status, Status::NO_PROGRESS,
               fmt::format("no reply and no progress for {:.0f} s", status.unanswered_seconds()));
  }
}

// A rollout is told of last, since what a replica itself is doing says more.
void explain_rollout(const v1::Workload& workload, const v1::Group& group, Status& status) {
  const v1::Rollout& rollout = workload.rollout();
  if (workload.has_rollout()) (*status.mutable_rollout() = rollout).clear_request();
  if (status.reason_code() != Status::NO_REASON || !is_live(group.attempt())) return;
  const auto next = std::ranges::find(rollout.replicas(), false, &v1::Rollout::Replica::has_reply);
  if (is_rolling_out(workload)) {
    if (next != rollout.replicas().end())
      set_reason(
          status, Status::ROLLING_OUT,
          fmt::format("{} has its turn once its nodes are online and the replicas before it are ready", next->name()));
  } else if (workload.uneven()) {
    const std::string cause = rollout.has_fault() ? " (" + one_line(to_error(rollout.fault())) + ")" : "";
    set_reason(status, Status::PARTIAL_ROLLOUT,
               fmt::format("revision {0} has not reached every replica{1}; run it again, or return to the last good "
                           "revision with `sparkd rollback {2}`",
                           group.revision(), cause, workload.name()));
  }
}

// Any other reason matters more.
void explain_tool_call(const Cluster& cluster, const v1::Group& group, Status& status) {
  const v1::Attempt& attempt = group.attempt();
  const v1::RankReport* report =
      attempt.stage() == v1::Attempt::READY ? cluster.report(group.nodes(0), attempt.id()) : nullptr;
  if (report == nullptr || !report->has_tool_call()) return;
  const std::string failure = Masker(attempt.plan()).line(report->tool_call().failure());
  status.mutable_tool_call()->set_failure(failure);
  if (!failure.empty() && status.reason_code() == Status::NO_REASON)
    set_reason(status, Status::TOOL_CALL_FAILED, "it serves, but a tool call failed: " + failure);
}

void explain_profile(const Cluster& cluster, const v1::Group& group, Status& status) {
  const v1::Attempt& attempt = coming_attempt(group);
  if (attempt.stage() != v1::Attempt::PREPARING ||
      (status.reason_code() != Status::NO_REASON && status.reason_code() != Status::REPLACING))
    return;
  if (awaits_profile(attempt)) set_reason(status, Status::REPLACING, "it waits until all of its profile is prepared");
  for (const auto& [name, other] : cluster.workloads) {
    const v1::Group* earlier = find_group(other, v1::Group::TARGET);
    if (earlier != nullptr && earlier->attempt().stage() == v1::Attempt::RELEASED &&
        has(attempt.awaits(), earlier->attempt().id()))
      set_reason(status, Status::REPLACING, fmt::format("it starts once {} is ready", name));
  }
}

void add_start_up(const Cluster& cluster, const v1::Workload& workload, const v1::Group& group, int64_t unix_ms,
                  v1::GroupStatus& status) {
  status.set_plain_reason(group.attempt().plain_reason());
  if (group.outcome().has_loader()) *status.mutable_loader() = group.outcome().loader();
  if (has_live_standby(group)) *status.mutable_standby() = describe_standby(cluster, group);
  if (group.attempt().stage() >= v1::Attempt::READY) return;
  *status.mutable_start() = ledger_of(cluster, group, unix_ms).whole();
  if (workload.last_start_seconds() > 0)
    status.set_seconds_left(seconds_left(status.start(), last_start_of(workload).whole()));
}

}  // namespace

v1::WorkloadStatus workload_status(const Cluster& cluster, const v1::Workload& workload, int64_t unix_ms) {
  v1::WorkloadStatus status;
  status.set_name(workload.name());
  status.set_restarts(workload.restarts());
  *status.mutable_serving() = workload.serving();
  if (workload.last_start_seconds() > 0) {
    status.set_last_start_seconds(workload.last_start_seconds());
    *status.mutable_last_start() = last_start_of(workload);
  }
  for (const char* cause : kRestartCauses) {
    v1::Amount& restarts = *status.add_restarts_by_cause();
    restarts.set_name(cause);
    if (workload.restarts_by_cause().contains(cause)) restarts.set_value(workload.restarts_by_cause().at(cause));
  }
  std::vector<const v1::Group*> groups;
  for (const v1::Group& group : workload.groups()) groups.push_back(&group);
  std::ranges::stable_sort(groups, {}, &v1::Group::role);
  for (const v1::Group* group : groups) {
    *status.add_groups() = group_status(cluster, *group, unix_ms);
    status.mutable_groups()->rbegin()->set_draining_requests(draining_requests(cluster, workload, *group));
    add_start_up(cluster, workload, *group, unix_ms, *status.mutable_groups()->rbegin());
    if (group->attempt().stage() == v1::Attempt::READY) status.set_endpoint(group->attempt().plan().endpoint());
  }
  status.set_phase(phase_of(*groups.front(), status.groups(0)));
  explain(status);
  explain_recovery(cluster, workload, *groups.front(), status);
  explain_profile(cluster, *groups.front(), status);
  explain_rollout(workload, *groups.front(), status);
  explain_tool_call(cluster, *groups.front(), status);
  if (workload.has_loan())
    set_reason(status, Status::OPTIMIZING,
               fmt::format("away while {0} looks for better settings; `sparkd optimize stop {0}` brings it back now",
                           workload.loan().experiment()));
  if (cluster.held)
    set_reason(status, Status::RESTORED, "this is as the backup has it; `sparkd restore` shows what differs");
  return status;
}

bool is_awaited(const v1::RankStatus& rank) {
  return (rank.phase() == v1::Phase::STOPPING || rank.phase() == v1::Phase::REMOVING) && !rank.has_error();
}

std::vector<v1::WorkloadStatus> workload_statuses(const Cluster& cluster, int64_t unix_ms) {
  std::map<std::string, v1::WorkloadStatus> statuses;
  for (const auto& [name, workload] : cluster.workloads) {
    if (workload.kind() == v1::Workload::SERVICE) statuses[name] = workload_status(cluster, workload, unix_ms);
  }
  for (const auto& [name, groups] : find_orphans(cluster, v1::RankReport::ENDED)) {
    v1::WorkloadStatus& status = statuses[name];
    if (status.groups().empty() || status.phase() == v1::Phase::STOPPED) status.set_phase(v1::Phase::ORPHANED);
    status.set_name(name);
    set_reason(status, Status::ORPHANED,
               fmt::format("ranks are running that this controller did not start; `sparkd stop {}` ends them", name));
    for (const v1::Group& group : groups) *status.add_groups() = group_status(cluster, group, unix_ms);
  }
  std::vector<v1::WorkloadStatus> sorted;
  sorted.reserve(statuses.size());
  for (auto& [name, status] : statuses) sorted.push_back(std::move(status));
  return sorted;
}

}  // namespace sparkd::core
