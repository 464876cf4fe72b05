#pragma once

#include <map>

#include "agent/rank/executor.h"
#include "agent/telemetry/gpus.h"
#include "agent/telemetry/rank_watch.h"
#include "platform/sampler.h"
#include "platform/workers.h"

namespace sparkd::agent {

// Keeps the latest samples of a node, and watches its ranks. Each source has its own thread, so one
// that hangs costs only its own figures. It belongs to the agent's loop.
class Telemetry {
 public:
  // All are called from other threads.
  struct Edges {
    std::function<Executor&(const v1::RankSpec&)> executor;
    std::function<void(v1::EngineSample)> send;
    std::function<void(const v1::RankSpec&)> while_loading;
  };

  Telemetry(const Path& sysroot, v1::Inventory inventory, const std::shared_ptr<ClockCap>& cap, Edges edges);

  void watch_filesystem(const Path& folder);
  void follow(const std::vector<RunningRank>& ranks);
  void add_samples(const v1::Inventory& inventory, v1::Health& health) const;
  void add_to(v1::RankReport& report) const;
  // Has every source read again. Each result waits for one, as Sampler::refresh gives them.
  std::vector<std::function<void(std::chrono::steady_clock::time_point)>> refresh() const;
  // For any thread.
  RankWatch::Gpus gpus() const;

 private:
  struct Followed {
    std::shared_ptr<RankWatch> watch;
    std::vector<std::stop_source> threads;
    std::stop_source while_starting;  // One of those.
    bool ready = false;
  };

  void add_gpus(const v1::Inventory& inventory, v1::Health& health) const;

  Edges edges_;
  const v1::Inventory inventory_;
  platform::Sampler<v1::Health> host_;
  platform::Sampler<v1::HostSample> temperatures_;
  platform::Sampler<std::vector<v1::LinkSample>> links_;
  platform::Sampler<GpuReading> gpus_;
  std::map<Path, platform::Sampler<std::optional<v1::FilesystemSample>>> filesystems_;
  std::map<std::string, Followed> followed_;  // By attempt.
  platform::Workers workers_;
};

}  // namespace sparkd::agent
