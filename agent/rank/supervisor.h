#pragma once

#include <functional>
#include <list>
#include <optional>
#include <set>
#include <string>

#include "agent/rank/rank_monitor.h"
#include "agent/rank/record_store.h"
#include "agent/rank/tasks.h"
#include "core/lifecycle/rank_lifecycle.h"
#include "platform/loop.h"
#include "platform/workers.h"

namespace sparkd::agent {

// Carries out what core::RankLifecycle decides: it stores the records, on the `disk` thread, and runs the tasks, each
// on a thread of its own. Only the agent's loop may call it. Stop `loop` and `disk` before destroying it; every sandbox
// is left as it is.
class Supervisor {
 public:
  struct Callbacks {
    NodeServices node;
    std::function<Result<std::string>(const std::string& digest, const std::stop_token&)> fetch;
    std::function<void()> on_change;
  };

  Supervisor(platform::Loop& loop, platform::Loop& disk, RecordStore records, const std::vector<v1::RankRecord>& stored,
             Callbacks callbacks)
      : loop_(loop), disk_(disk), records_(std::move(records)), ranks_(stored), callbacks_(std::move(callbacks)) {}

  void order(const v1::DesiredState& desired);
  void begin_stream() { ranks().begin_stream(); }
  // Brings the running tasks in line with the ranks.
  void reconcile();

  std::vector<v1::RankReport> reports() { return ranks().reports(); }
  std::optional<std::pair<RankInstance, v1::RankReport::Phase>> find(const std::string& group,
                                                                     const std::string& attempt);
  std::vector<RunningRank> running_ranks();
  std::vector<GuardClient::GuardedRank> guarded_ranks();
  std::vector<Firewall::Entry> filtered_ranks();
  // Returns the specs of the ranks that have not ended, and are no standbys.
  std::vector<v1::RankSpec> live_specs();
  // Returns the blobs that some rank may need again.
  std::set<std::string> digests();

 private:
  struct Running {
    std::string group;
    std::string attempt;
    core::Task task;
    bool has_release = false;
    std::stop_source stop;
  };

  core::RankLifecycle& ranks();
  RankInstance instance_of(const core::Rank& rank) const;
  void save(const core::Rank& rank);
  void saved(const std::string& group, const Result<>& result);
  void run_tasks(const std::string& group, const core::Rank& rank);
  void start(const core::Rank& rank, core::Task task);
  void finished(std::list<Running>::iterator running, const RankInstance& instance,
                const Result<v1::RankReport>& outcome);

  platform::Loop& loop_;
  platform::Loop& disk_;
  const RecordStore records_;
  core::RankLifecycle ranks_;          // Used only through ranks(), which checks the thread.
  std::map<std::string, int> saving_;  // How many writes of each group's record have yet to end.
  Callbacks callbacks_;
  std::list<Running> running_;
  platform::Workers workers_;
};

}  // namespace sparkd::agent
