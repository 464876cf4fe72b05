#pragma once

#include <atomic>
#include <map>

#include "agent/rank/executor.h"
#include "agent/telemetry/gpus.h"
#include "platform/sampler.h"
#include "platform/workers.h"

namespace sparkd::agent {

// Keeps the latest samples of a node, scrapes its engines and reads their logs. Each source has its own thread, so one
// that hangs costs only its own figures. It belongs to the agent's loop.
class Telemetry {
 public:
  // Both are called from other threads.
  struct Edges {
    std::function<Executor&(const v1::RankSpec&)> executor;
    std::function<void(v1::EngineSample)> send;
  };

  Telemetry(const Path& sysroot, Edges edges);

  void watch_filesystem(const Path& folder);
  void follow(const std::vector<RunningRank>& ranks);
  void add_samples(const v1::Inventory& inventory, v1::Health& health) const;
  void add_log_summary(v1::RankReport& report) const;

 private:
  // What a rank's threads have found out.
  struct Known {
    std::atomic<pid_t> root = 0;
    std::mutex mutex;
    v1::LogSummary log;
  };
  struct Followed {
    std::shared_ptr<Known> known = std::make_shared<Known>();
    std::optional<std::stop_source> reader;
    std::optional<std::stop_source> scraper;
  };

  void read_rank(const RunningRank& rank, Known& known, const std::stop_token& stop) const;
  void add_gpus(const v1::Inventory& inventory, v1::Health& health) const;

  Edges edges_;
  platform::Sampler<v1::Health> host_;
  platform::Sampler<v1::HostSample> temperatures_;
  platform::Sampler<std::vector<v1::LinkSample>> links_;
  platform::Sampler<GpuReading> gpus_;
  std::map<Path, platform::Sampler<std::optional<v1::FilesystemSample>>> filesystems_;
  std::map<std::string, Followed> followed_;  // By attempt.
  platform::Workers workers_;
};

}  // namespace sparkd::agent
