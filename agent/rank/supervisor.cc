#include "agent/rank/supervisor.h"

#include <algorithm>

#include "core/model/fault.h"
#include "core/model/names.h"
#include "core/text/text.h"
#include "platform/log.h"

namespace sparkd::agent {

void Supervisor::order(const v1::DesiredState& desired) {
  for (const v1::RankOrder& order : desired.orders()) {
    if (core::check_name(order.group(), "group")) continue;
    platform::log_warning("ignoring orders with the group id `{}`, which cannot be a folder's name",
                          core::printable(order.group()));
    return;
  }
  ranks_.order(desired);
  settle();
}

Site Supervisor::site_of(const core::Rank& rank) const {
  const std::string& group = rank.record.report().group();
  return {group, rank.attempt(), rank.record.spec(), records_.folder_of(group)};
}

Result<> Supervisor::save(core::Rank& rank) {
  if (!std::exchange(rank.unsaved, false)) return {};
  const v1::RankReport& report = rank.record.report();
  if (!report.has_trouble())
    platform::log_info(
        "{} rank {}: {}{}", report.workload(), report.rank(), core::lower(v1::RankReport::Phase_Name(report.phase())),
        report.has_fault() && rank.phase() == v1::RankReport::ENDED ? ", " + core::printable(report.fault().cause())
                                                                    : "");
  return rank.phase() == v1::RankReport::REMOVED ? Result<>() : records_.save(rank.record);
}

// Only a new attempt's record must reach the disk. From an older record, the tasks find their way forward again.
void Supervisor::settle() {
  for (auto& [group, rank] : ranks_.all()) {
    if (const Result<> saved = save(rank); !saved) {
      const bool launches = rank.tasks() == std::vector{core::Task::kLaunch};
      if (launches && rank.record.spec().patient()) {
        rank.unsaved = true;  // Tried again with each heartbeat.
        *rank.record.mutable_report()->mutable_trouble() = core::to_fault(saved.error());
        continue;
      }
      platform::log_warning("{}", one_line(saved.error()));
      if (launches) {
        ranks_.finish(std::string(group), std::string(rank.attempt()), core::Task::kLaunch, Failure(saved.error()));
        settle();
        return;
      }
    }
    run_tasks(group, rank);
  }
  edges_.on_change();
}

void Supervisor::run_tasks(const std::string& group, const core::Rank& rank) {
  std::vector<core::Task> wanted = rank.tasks();
  bool busy = false;
  for (Running& running : running_) {
    if (running.group != group) continue;
    busy = true;
    if (running.attempt != rank.attempt() || std::erase(wanted, running.task) == 0) running.stop.request_stop();
  }
  for (const core::Task task : wanted) {
    if (!busy || !core::is_exclusive(task)) start(rank, task);
  }
}

void Supervisor::start(const core::Rank& rank, core::Task task) {
  const Site site = site_of(rank);
  const auto running = running_.insert(running_.end(), {site.group, site.attempt, task});
  running->stop = workers_.start([this, running, site, task, served = rank.serving,
                                  failed = rank.failed || rank.record.report().has_fault(),
                                  release = rank.release.value_or(v1::Release()),
                                  filter = rank.record.has_filter() ? std::optional(rank.record.filter())
                                                                    : std::nullopt](const std::stop_token& stop) {
    const auto amend = [&](std::function<void(v1::RankReport&)> change) {
      loop_.post([this, stop, group = site.group, attempt = site.attempt, change = std::move(change)] {
        v1::RankReport* report = ranks_.report_of(group, attempt);
        if (report == nullptr || stop.stop_requested()) return;
        change(*report);
        edges_.on_change();
      });
    };
    const auto fetch = [&](const std::string& digest) { return edges_.fetch(digest, stop); };
    const TaskContext context{site,        release, filter, failed, served, edges_.executor(site.spec),
                              edges_.node, fetch,   amend,  stop};
    loop_.post([this, running, site, outcome = run_task(task, context)] { finished(running, site, outcome); });
  });
}

void Supervisor::finished(std::list<Running>::iterator running, const Site& site,
                          const Result<v1::RankReport>& outcome) {
  const Running done = std::move(*running);
  running_.erase(running);
  if (!done.stop.stop_requested()) {
    ranks_.finish(done.group, done.attempt, done.task, outcome);
    if (done.task == core::Task::kWatch || done.task == core::Task::kStop) {
      workers_.start([this, site](const std::stop_token& /*stop*/) {
        edges_.node.depot.note_use(site.spec);
        edges_.executor(site.spec).tidy(site);
      });
    }
  }
  settle();
}

std::optional<std::pair<Site, v1::RankReport::Phase>> Supervisor::find(const std::string& group,
                                                                       const std::string& attempt) {
  const auto found = ranks_.all().find(group);
  if (found == ranks_.all().end() || found->second.attempt() != attempt) return std::nullopt;
  return std::pair(site_of(found->second), found->second.phase());
}

std::vector<RunningRank> Supervisor::running_ranks() {
  std::vector<RunningRank> running;
  for (const auto& [group, rank] : ranks_.all()) {
    if (rank.phase() != v1::RankReport::RUNNING && rank.phase() != v1::RankReport::READY) continue;
    running.push_back(
        {site_of(rank), rank.release.value_or(v1::Release()), rank.phase() == v1::RankReport::READY, rank.serving});
  }
  return running;
}

std::vector<Warden::Charge> Supervisor::charges() {
  std::vector<Warden::Charge> charges;
  for (const auto& [group, rank] : ranks_.all()) {
    if (rank.phase() == v1::RankReport::ACCEPTED || rank.phase() >= v1::RankReport::ENDED) continue;
    const bool released = rank.phase() >= v1::RankReport::RUNNING || rank.release;
    // A trial's shell runs in a prepared rank.
    charges.push_back(
        {site_of(rank), rank.phase() == v1::RankReport::PREPARED && !released && !rank.record.spec().job()});
    // The revision that it is to replace may still hold the memory.
    v1::RankSpec& spec = charges.back().site.spec;
    if (!released && spec.memory_floor_bytes() > core::kUsualFloor) spec.clear_memory_floor_bytes();
  }
  return charges;
}

std::vector<Firewall::Entry> Supervisor::filtered_ranks() {
  std::vector<Firewall::Entry> entries;
  for (const auto& [group, rank] : ranks_.all()) {
    if (rank.record.has_filter() && rank.phase() > v1::RankReport::ACCEPTED && rank.phase() < v1::RankReport::ENDED)
      entries.push_back({site_of(rank), rank.record.filter()});
  }
  return entries;
}

std::vector<v1::RankSpec> Supervisor::live_specs() {
  std::vector<v1::RankSpec> specs;
  for (const auto& [group, rank] : ranks_.all()) {
    if (rank.phase() < v1::RankReport::ENDED) specs.push_back(rank.record.spec());
  }
  return specs;
}

std::set<std::string> Supervisor::digests() {
  std::set<std::string> digests;
  for (const auto& [group, rank] : ranks_.all()) {
    for (const v1::Step& step : rank.record.spec().steps()) digests.insert(step.digest());
    for (const v1::Blob& file : rank.record.spec().files()) digests.insert(file.digest());
  }
  return digests;
}

}  // namespace sparkd::agent
