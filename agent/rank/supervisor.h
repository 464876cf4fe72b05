#pragma once

#include <functional>
#include <list>
#include <optional>
#include <set>
#include <string>

#include "agent/rank/records.h"
#include "agent/rank/tasks.h"
#include "core/lifecycle/ranks.h"
#include "platform/loop.h"
#include "platform/workers.h"

namespace sparkd::agent {

// Carries out what core::Ranks decides: it stores the records and runs the tasks. It belongs to the agent's loop, which
// must be stopped before it is destroyed. Destroying it leaves every sandbox as it is.
class Supervisor {
 public:
  struct Edges {
    Surroundings node;
    std::function<Executor&(const v1::RankSpec&)> executor;
    std::function<Result<std::string>(const std::string& digest, const std::stop_token&)> fetch;
    std::function<void()> on_change;
  };

  Supervisor(platform::Loop& loop, Records records, const std::vector<v1::RankRecord>& stored, Edges edges)
      : loop_(loop), records_(std::move(records)), ranks_(stored), edges_(std::move(edges)) {}

  void order(const v1::DesiredState& desired);
  void begin_stream() { ranks_.begin_stream(); }
  // Brings the running tasks in line with the ranks.
  void settle();

  std::vector<v1::RankReport> reports() const { return ranks_.reports(); }
  std::optional<std::pair<Site, v1::RankReport::Phase>> find(const std::string& group, const std::string& attempt);
  std::vector<RunningRank> running_ranks();
  std::vector<Warden::Charge> charges();
  std::vector<Firewall::Entry> filtered_ranks();
  // Of the ranks that have not ended.
  std::vector<v1::RankSpec> live_specs();
  // The blobs that some rank may need again.
  std::set<std::string> digests();

 private:
  struct Running {
    std::string group;
    std::string attempt;
    core::Task task;
    std::stop_source stop;
  };

  Site site_of(const core::Rank& rank) const;
  Result<> save(core::Rank& rank);
  void run_tasks(const std::string& group, const core::Rank& rank);
  void start(const core::Rank& rank, core::Task task);
  void finished(std::list<Running>::iterator running, const Site& site, const Result<v1::RankReport>& outcome);

  platform::Loop& loop_;
  Records records_;
  core::Ranks ranks_;
  Edges edges_;
  std::list<Running> running_;
  platform::Workers workers_;
};

}  // namespace sparkd::agent
