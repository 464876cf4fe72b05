#pragma once

#include <functional>
#include <map>
#include <optional>
#include <random>
#include <set>
#include <stdexcept>
#include <string>

#include "core/health/progress_tracker.h"
#include "core/lifecycle/rank_lifecycle.h"
#include "core/model/startup.h"

namespace sparkd::test {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  size_t below(size_t count) { return engine_() % count; }
  bool percent(size_t chance) { return below(100) < chance; }

 private:
  std::mt19937_64 engine_;
};

inline void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

// A machine: its sandboxes and its disk outlast its agent, which is the real core::RankLifecycle.
class SimNode {
 public:
  struct Sandbox {
    std::string group;
    std::string workload;
    bool alive = true;
    bool released = false;
    v1::Ending ending = v1::CRASH;
  };

  std::map<std::string, Sandbox> sandboxes;  // By attempt.
  std::map<std::string, v1::RankRecord> disk;
  core::RankLifecycle agent{{}};
  std::map<std::string, core::ProgressTracker> pulses;  // By attempt.
  bool has_python = false;                              // Its engines can be parked.

  void restart_agent() {
    std::vector<v1::RankRecord> records;
    records.reserve(disk.size());
    for (const auto& [group, record] : disk) records.push_back(record);
    agent = core::RankLifecycle(records);
    pulses.clear();
  }

  void reboot(bool clean) {
    for (auto& [attempt, sandbox] : sandboxes) sandbox.alive = false;
    for (auto& [group, record] : disk) core::note_reboot(record, clean);
    restart_agent();
  }

  // With `flaky`, writes may fail, except for a new attempt's first, without which nothing is launched.
  void save(Dice& dice, bool flaky) {
    for (auto& [group, rank] : agent.all()) {
      if (!std::exchange(rank.unsaved, false)) continue;
      if (rank.phase() == v1::RankReport::REMOVED) continue;
      if (!flaky || rank.phase() == v1::RankReport::ACCEPTED || !dice.percent(10)) disk[group] = rank.record;
    }
  }

  v1::RankReport news_of(const core::Rank& rank, core::Task task) const {
    v1::RankReport news;
    if (!has_python) return news;
    news.set_engine_version("0.36.0");
    if (task != core::Task::kRelease) return news;
    news.set_released_unix_ms(1);
    news.mutable_log()->add_marks()->set_phase(v1::WEIGHTS);
    if (!rank.release->has_preload()) return news;
    v1::Finding& finding = *news.mutable_log()->add_findings();
    finding.set_subject(core::kStartSubject);
    finding.set_value(core::kFastStart);
    return news;
  }

  // Does to the machine what the task does. Nothing where the task would go on waiting.
  std::optional<Result<v1::RankReport>> perform(const core::Rank& rank, core::Task task) {
    const v1::RankReport& report = rank.record.report();
    if (task == core::Task::kLaunch) sandboxes.try_emplace(rank.attempt(), Sandbox{report.group(), report.workload()});
    const auto found = sandboxes.find(rank.attempt());
    const bool alive = found != sandboxes.end() && found->second.alive;
    switch (task) {
      case core::Task::kAsk:
      case core::Task::kLaunch: break;
      case core::Task::kWatch: {
        if (alive) return std::nullopt;
        v1::RankReport ended;
        ended.mutable_fault()->set_cause("it exited");
        ended.set_ending(found != sandboxes.end() ? found->second.ending : v1::CRASH);
        return ended;
      }
      case core::Task::kPark:
        if (alive) agent.report_of(report.group(), rank.attempt())->mutable_parking()->set_state(v1::Parking::PARKED);
        return std::nullopt;
      case core::Task::kAwaitPrepared:
      case core::Task::kProbe:
      case core::Task::kRelease:
        if (!alive) return std::nullopt;
        if (task == core::Task::kRelease) found->second.released = true;
        return news_of(rank, task);
      case core::Task::kStop:
        if (alive) found->second.alive = false;
        break;
      case core::Task::kRemove:
        require(!alive, "a sandbox was removed while it ran");
        disk.erase(report.group());
        break;
    }
    return v1::RankReport();
  }

  // `overlapping` are the attempts that were released to run beside their predecessors.
  void check(const std::set<std::string>& overlapping) const {
    std::set<std::string> groups;
    std::set<std::string> serving;
    for (const auto& [attempt, sandbox] : sandboxes) {
      if (!sandbox.alive) continue;
      require(groups.insert(sandbox.group).second, "two attempts of one group live on a node");
      require(!sandbox.released || overlapping.contains(attempt) || serving.insert(sandbox.workload).second,
              "two released attempts of one workload on a node");
    }
  }
};

}  // namespace sparkd::test
