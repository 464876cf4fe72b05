#pragma once

#include "agent/rank/rank_monitor.h"
#include "agent/runtime/runtime.h"
#include "platform/workers.h"

namespace sparkd::agent {

// Runs a RankMonitor and its threads for each released rank. Only the agent's loop may call it.
class MonitorSet {
 public:
  // The monitors' threads call these.
  struct Callbacks {
    std::function<GpuActivity()> gpus;
    std::function<void(v1::EngineSample)> send;
    std::function<void(const v1::RankSpec&)> while_loading;
  };

  MonitorSet(const platform::Loop& loop, const Runtime& runtime, Callbacks callbacks)
      : loop_(loop), runtime_(runtime), callbacks_(std::move(callbacks)) {}

  void sync(const std::vector<RunningRank>& ranks);
  void add_to(v1::RankReport& report) const;
  RankRoots roots() const;

 private:
  struct Entry {
    std::shared_ptr<RankMonitor> monitor;
    std::vector<std::stop_source> threads;
    std::stop_source while_starting;  // Stops the one thread that a serving rank does not need.
    bool ready = false;
  };

  const platform::Loop& loop_;
  const Runtime& runtime_;
  const Callbacks callbacks_;
  std::map<std::string, Entry> entries_;  // By attempt.
  platform::Workers workers_;
};

}  // namespace sparkd::agent
