#include "agent/rank/supervisor.h"

#include "core/model/fault.h"
#include "core/model/names.h"
#include "core/text/text.h"
#include "platform/log.h"

namespace sparkd::agent {

core::RankLifecycle& Supervisor::ranks() {
  loop_.assert_current();
  return ranks_;
}

void Supervisor::order(const v1::DesiredState& desired) {
  for (const v1::RankOrder& order : desired.orders()) {
    if (core::check_name(order.group(), "group")) continue;
    platform::log_warning("ignoring orders with the group id `{}`, which cannot be a folder's name",
                          core::printable(order.group()));
    return;
  }
  ranks().order(desired);
  reconcile();
}

RankInstance Supervisor::instance_of(const core::Rank& rank) const {
  const std::string& group = rank.record.report().group();
  return {group, rank.attempt(), rank.record.spec(), records_.folder_of(group)};
}

void Supervisor::save(const core::Rank& rank) {
  const v1::RankReport& report = rank.record.report();
  if (!report.has_error())
    platform::log_info(
        "{} rank {}: {}{}", report.workload(), report.rank(), core::lower(v1::RankReport::Phase_Name(report.phase())),
        report.has_fault() && rank.phase() == v1::RankReport::ENDED ? ", " + core::printable(report.fault().cause())
                                                                    : "");
  if (rank.phase() == v1::RankReport::REMOVED) return;
  ++saving_[report.group()];
  disk_.post([this, record = rank.record] {
    loop_.post([this, group = record.report().group(), result = records_.save(record)] { saved(group, result); });
  });
}

// Only a new attempt's record must reach the disk. From an older record, the tasks find their way forward again.
void Supervisor::saved(const std::string& group, const Result<>& result) {
  if (--saving_.at(group) > 0) return;  // A later write replaces this one.
  saving_.erase(group);
  const auto found = ranks().all().find(group);
  if (!result && found != ranks().all().end()) {
    core::Rank& rank = found->second;
    const bool launches = rank.tasks() == std::vector{core::Task::kLaunch};
    if (launches && rank.record.spec().retries()) {
      rank.unsaved = true;  // The next heartbeat tries again.
      *rank.record.mutable_report()->mutable_error() = core::to_fault(result.error());
      callbacks_.on_change();
      return;
    }
    platform::log_warning("{}", one_line(result.error()));
    if (launches) ranks().finish(group, std::string(rank.attempt()), core::Task::kLaunch, Failure(result.error()));
  }
  reconcile();
}

void Supervisor::reconcile() {
  for (auto& [group, rank] : ranks().all()) {
    if (std::exchange(rank.unsaved, false)) save(rank);
    run_tasks(group, rank);
  }
  callbacks_.on_change();
}

void Supervisor::run_tasks(const std::string& group, const core::Rank& rank) {
  std::vector<core::Task> wanted = rank.tasks();
  bool busy = false;
  for (Running& running : running_) {
    if (running.group != group) continue;
    busy = true;
    // The watch begins anew with the release, by whose rules and secrets it reads a failed rank's log.
    const bool outdated = running.task == core::Task::kWatch && running.has_release != rank.release.has_value();
    if (running.attempt != rank.attempt() || outdated || std::erase(wanted, running.task) == 0)
      running.stop.request_stop();
  }
  // No task starts before the record is written, so a removal cannot race with a write either.
  if (saving_.contains(group)) return;
  for (const core::Task task : wanted) {
    if (!busy || !core::is_exclusive(task)) start(rank, task);
  }
}

void Supervisor::start(const core::Rank& rank, core::Task task) {
  const RankInstance instance = instance_of(rank);
  const auto running =
      running_.insert(running_.end(), {instance.group, instance.attempt, task, rank.release.has_value()});
  running->stop = workers_.start([this, running, instance, task, served = rank.serving,
                                  failed = rank.failed || rank.record.report().has_fault(), stuck = rank.stuck,
                                  release = (task == core::Task::kPark ? rank.expected : rank.release)
                                                .value_or(v1::Release()),
                                  filter = rank.record.has_filter() ? std::optional(rank.record.filter())
                                                                    : std::nullopt](const std::stop_token& stop) {
    const auto update_report = [&](std::function<void(v1::RankReport&)> change) {
      loop_.post([this, stop, group = instance.group, attempt = instance.attempt, change = std::move(change)] {
        v1::RankReport* report = ranks().report_of(group, attempt);
        if (report == nullptr || stop.stop_requested()) return;
        change(*report);
        callbacks_.on_change();
      });
    };
    const auto fetch = [&](const std::string& digest) { return callbacks_.fetch(digest, stop); };
    const TaskContext context{
        instance,        release, filter,        failed, stuck, served, callbacks_.node.runtime.executor(instance.spec),
        callbacks_.node, fetch,   update_report, stop};
    loop_.post([this, running, instance, outcome = run_task(task, context)] { finished(running, instance, outcome); });
  });
}

void Supervisor::finished(std::list<Running>::iterator running, const RankInstance& instance,
                          const Result<v1::RankReport>& outcome) {
  const Running done = std::move(*running);
  running_.erase(running);
  if (!done.stop.stop_requested()) {
    ranks().finish(done.group, done.attempt, done.task, outcome);
    if (done.task == core::Task::kWatch || done.task == core::Task::kStop) {
      workers_.start([this, instance](const std::stop_token& /*stop*/) {
        callbacks_.node.assets.mark_used(instance.spec);
        callbacks_.node.runtime.executor(instance.spec).clean_up(instance);
      });
    }
  }
  reconcile();
}

std::optional<std::pair<RankInstance, v1::RankReport::Phase>> Supervisor::find(const std::string& group,
                                                                               const std::string& attempt) {
  const auto found = ranks().all().find(group);
  if (found == ranks().all().end() || found->second.attempt() != attempt) return std::nullopt;
  return std::pair(instance_of(found->second), found->second.phase());
}

std::vector<RunningRank> Supervisor::running_ranks() {
  std::vector<RunningRank> running;
  for (const auto& [group, rank] : ranks().all()) {
    if (rank.phase() != v1::RankReport::RUNNING && rank.phase() != v1::RankReport::READY) continue;
    running.push_back(
        {instance_of(rank), rank.release.value_or(v1::Release()), rank.phase() == v1::RankReport::READY, rank.serving});
  }
  return running;
}

std::vector<GuardClient::GuardedRank> Supervisor::guarded_ranks() {
  std::vector<GuardClient::GuardedRank> guarded;
  for (const auto& [group, rank] : ranks().all()) {
    if (rank.phase() == v1::RankReport::ACCEPTED || rank.phase() >= v1::RankReport::ENDED) continue;
    const bool released = rank.phase() >= v1::RankReport::RUNNING || rank.release;
    // A trial's shell runs in a prepared rank.
    guarded.push_back(
        {instance_of(rank), rank.phase() == v1::RankReport::PREPARED && !released && !rank.record.spec().job()});
    // The revision that this rank replaces may still hold the memory.
    v1::RankSpec& spec = guarded.back().instance.spec;
    if (!released && spec.memory_floor_bytes() > core::kDefaultFloor) spec.clear_memory_floor_bytes();
    if (!released && rank.record.report().has_parking() && rank.record.report().parking().state() != v1::Parking::ENDED)
      guarded.push_back({guarded.back().instance, false, true});
  }
  return guarded;
}

std::vector<Firewall::Entry> Supervisor::filtered_ranks() {
  std::vector<Firewall::Entry> entries;
  for (const auto& [group, rank] : ranks().all()) {
    if (rank.record.has_filter() && rank.phase() > v1::RankReport::ACCEPTED && rank.phase() < v1::RankReport::ENDED)
      entries.push_back({instance_of(rank), rank.record.filter()});
  }
  return entries;
}

std::vector<v1::RankSpec> Supervisor::live_specs() {
  std::vector<v1::RankSpec> specs;
  for (const auto& [group, rank] : ranks().all()) {
    if (rank.phase() < v1::RankReport::ENDED && !rank.record.spec().standby()) specs.push_back(rank.record.spec());
  }
  return specs;
}

std::set<std::string> Supervisor::digests() {
  std::set<std::string> digests;
  for (const auto& [group, rank] : ranks().all()) {
    for (const v1::Step& step : rank.record.spec().steps()) digests.insert(step.digest());
    for (const v1::Blob& file : rank.record.spec().files()) digests.insert(file.digest());
  }
  return digests;
}

}  // namespace sparkd::agent
