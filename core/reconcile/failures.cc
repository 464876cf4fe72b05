#include "core/reconcile/failures.h"

#include "core/diagnosis/first_cause.h"
#include "core/model/fault.h"
#include "core/model/secrets.h"
#include "core/reconcile/fast_start.h"
#include "core/reconcile/ledger.h"
#include "core/reconcile/recovery.h"
#include "core/reconcile/serving.h"

namespace sparkd::core {
namespace {

constexpr int kMaxIncidents = 5;

void note_rank_failure(const Cluster& cluster, v1::Group& group, int rank, const v1::RankReport& report) {
  const Masker mask(group.attempt().plan());
  auto& all = *group.mutable_attempt()->mutable_rank_failures();
  const auto known = std::ranges::find(all, static_cast<uint32_t>(rank), &v1::RankFailure::rank);
  v1::RankFailure& failure = known != all.end() ? *known : *all.Add();
  failure.set_rank(rank);
  failure.set_node(cluster.node(group.nodes(rank)).node.name());
  failure.set_cold_caches(report.cold_caches());
  if (report.has_fault() && (!failure.has_fault() || report.ending() > failure.ending())) {
    *failure.mutable_fault() = mask(report.fault());
    failure.set_ending(report.ending());
  }
  *failure.mutable_clues() = report.clues();
  for (v1::Clue& clue : *failure.mutable_clues()) {
    // The engine cannot know why the node did not fetch its model.
    if (clue.signature() == "not-cached") {
      for (const std::string& warning : report.warnings()) clue.add_lines("sparkd had warned: " + warning);
    }
    for (std::string& line : *clue.mutable_lines()) line = mask.line(line);
    clue.set_root(mask.line(clue.root()));
    clue.set_remedy(mask.line(clue.remedy()));
  }
}

// A stuck fast start has its incident too, though a plain start follows it.
void keep_stacks(v1::Workload& workload, const v1::Group& group, int rank, const v1::RankReport& report) {
  auto& incidents = *workload.mutable_incidents();
  const auto incident = std::ranges::find(incidents, group.attempt().id(), &v1::Incident::attempt);
  if (incident == incidents.end()) return;
  const Masker mask(group.attempt().plan());
  for (const v1::Stack& given : report.stacks()) {
    v1::Stack& stack = *incident->add_stacks() = given;
    stack.set_rank(rank);
    stack.set_process(mask.line(stack.process()));
    for (std::string& frame : *stack.mutable_frames()) frame = mask.line(frame);
  }
  std::ranges::stable_sort(*incident->mutable_stacks(), {}, &v1::Stack::rank);
}

// Replicas are rolled back by their rollout.
bool can_roll_back(const v1::Workload& workload, const v1::Group& group) {
  const uint32_t good = workload.last_good_revision();
  return good > 0 && good != group.revision() && !is_rolling_out(workload) && workload.serving().replica_of().empty() &&
         group.role() == v1::Group::TARGET;
}

void add_advice(const v1::Workload& workload, const v1::Group& group, v1::Fault& fault) {
  if (workload.kind() == v1::Workload::TRIAL) return;
  fault.set_see_log(fault.remedy().empty());
  if (workload.kind() == v1::Workload::JOB) {
    if (fault.see_log()) fault.set_remedy(fmt::format("read `sparkd job logs {}`", workload.name()));
    return;
  }
  if (group.recovery().pending()) {
    if (fault.see_log()) fault.set_remedy(fmt::format("read `sparkd logs {} --failed`", workload.name()));
    return;
  }
  if (fault.see_log()) {
    fault.set_remedy(fmt::format(
        "read `sparkd logs {0}`, mend the cause, then `sparkd start {0}` or run the recipe again", workload.name()));
  }
  if (can_roll_back(workload, group) && !group.rolls_back())
    *fault.mutable_remedy() += fmt::format(". `sparkd rollback {} {}` returns to the revision that served last",
                                           workload.name(), workload.last_good_revision());
}

v1::Incident& incident_of(v1::Workload& workload, const v1::Group& group) {
  auto& incidents = *workload.mutable_incidents();
  const auto known = std::ranges::find(incidents, group.attempt().id(), &v1::Incident::attempt);
  if (known != incidents.end()) return *known;
  if (incidents.size() >= kMaxIncidents) incidents.erase(incidents.begin());
  v1::Incident& incident = *incidents.Add();
  incident.set_group(group.id());
  incident.set_attempt(group.attempt().id());
  incident.set_revision(group.revision());
  *incident.mutable_nodes() = group.nodes();
  return incident;
}

// Of the ways to shorten a start, only a loader takes memory. Compilers take it too, and less at the second try.
bool may_work_plainly(const Cluster& cluster, const v1::Group& group, int rank, const v1::RankReport& report) {
  if (!is_shortened(group.attempt()) || report.released_unix_ms() == 0) return false;
  if (report.ending() == v1::CRASH || report.ending() == v1::HANG) return true;
  const bool lacked_memory = report.ending() == v1::OUT_OF_MEMORY ||
                             (report.ending() == v1::GUARD && group.recovery().strikes() + 1 < kMaxStrikes);
  return lacked_memory && group.attempt().uses_loader() &&
         !(report.cold_caches() && has_logged(cluster, group, rank, v1::COMPILE));
}

void conclude(Change& change, v1::Group& group) {
  v1::Attempt& attempt = *group.mutable_attempt();
  v1::Recovery& recovery = *group.mutable_recovery();
  Diagnosis found = find_first_cause(attempt.rank_failures());
  attempt.set_ending(found.ending);
  if (found.ending >= v1::GUARD && attempt.reached() != v1::Attempt::PREPARING && !attempt.struck()) {
    attempt.set_struck(true);
    recovery.set_strikes(recovery.strikes() + 1);
  }
  const Response response = respond_to_failure(group);
  recovery.set_pending(response.restarts);
  if (may_have_frozen_a_node(group) && !response.gives_up && restarts_left(group) > 0 &&
      can_roll_back(change.workload, group))
    group.set_rolls_back(true);
  add_advice(change.workload, group, found.fault);

  v1::Incident& incident = incident_of(change.workload, group);
  const std::string cause = one_line(to_error(found.fault));
  if (!attempt.has_fault() || attempt.fault().cause() != found.fault.cause()) {
    change.record(attempt.has_fault() ? EventType::kDiagnosed : EventType::kFailed,
                  attempt.has_fault() ? "the first cause: " + cause : cause, v1::Event::ERROR);
    change.events.back().set_node(found.node);
  }
  if (response.gives_up && incident.response() != response.words)
    change.record(EventType::kGaveUp,
                  fmt::format("{}; `sparkd start {}` tries again", response.words, change.workload.name()),
                  v1::Event::ERROR);
  group.mutable_outcome()->set_failure(cause);
  incident.set_ending(found.ending);
  incident.set_signature(found.signature);
  *incident.mutable_deciding_lines() = found.deciding_lines;
  incident.set_response(response.words);
  *incident.mutable_fault() = *attempt.mutable_fault() = found.fault;
}

}  // namespace

void record_failure(const Cluster& cluster, Change& change, v1::Group& group, int rank, const v1::RankReport& report) {
  stop_group(group);
  // A restart that fails before its release is charged too, or it could be tried for ever.
  if (!group.attempt().follows().empty() && group.attempt().reached() == v1::Attempt::PREPARING)
    group.mutable_recovery()->set_spent(group.recovery().spent() + 1);
  note_rank_failure(cluster, group, rank, report);
  conclude(change, group);
}

bool record_fast_start_failure(const Cluster& cluster, Change& change, v1::Group& group, int rank,
                               const v1::RankReport& report) {
  v1::Attempt& attempt = *group.mutable_attempt();
  if (attempt.stage() != v1::Attempt::RELEASED || group.role() != v1::Group::TARGET) return false;
  if (report.outdated()) {
    stop_group(group);
    *group.mutable_next() = repeated_attempt(attempt);
    change.record(EventType::kStandby, "the standby is not used: " + report.fault().cause());
    return true;
  }
  if (!may_work_plainly(cluster, group, rank, report)) return false;
  if (report.ending() == v1::GUARD) group.mutable_recovery()->set_strikes(group.recovery().strikes() + 1);
  stop_group(group);
  note_rank_failure(cluster, group, rank, report);
  const Diagnosis found = find_first_cause(attempt.rank_failures());
  const std::string cause = one_line(to_error(found.fault));
  *group.mutable_next() = plain_attempt(cluster, group, cause);
  v1::Incident& incident = incident_of(change.workload, group);
  incident.set_ending(found.ending);
  incident.set_signature(found.signature);
  *incident.mutable_deciding_lines() = found.deciding_lines;
  incident.set_response("started plainly at once, which costs no restart");
  *incident.mutable_fault() = *attempt.mutable_fault() = found.fault;
  change.record(EventType::kPlainStart, "the fast start has failed, and a plain one follows: " + cause,
                v1::Event::WARNING);
  return true;
}

void add_rank_failure(const Cluster& cluster, Change& change, v1::Group& group, int rank,
                      const v1::RankReport& report) {
  keep_stacks(change.workload, group, rank, report);
  // The user may have asked for something else since.
  if (!group.attempt().has_fault() || group.attempt().rank_failures().empty() || group.has_next() ||
      group.role() == v1::Group::RETIRED)
    return;
  note_rank_failure(cluster, group, rank, report);
  conclude(change, group);
}

bool wants_stacks(const v1::Workload& workload, const v1::Group& group) {
  // An agent reads them unasked when a deadline of the recipe's has passed, and the other ranks' are then wanted too.
  const auto incident = std::ranges::find(workload.incidents(), group.attempt().id(), &v1::Incident::attempt);
  return std::ranges::count(group.attempt().rank_failures(), v1::HANG, &v1::RankFailure::ending) > 0 ||
         (incident != workload.incidents().end() && !incident->stacks().empty());
}

}  // namespace sparkd::core
