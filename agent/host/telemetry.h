#pragma once

#include <map>

#include "agent/host/gpus.h"
#include "core/health/progress_tracker.h"
#include "platform/loop.h"
#include "platform/sampler.h"

namespace sparkd::agent {

struct GpuActivity {
  core::WorkSample::Gpu state = core::WorkSample::Gpu::kIdle;
  std::vector<GpuProcess> processes;
};

// The root process of each released rank, by attempt.
using RankRoots = std::map<std::string, pid_t>;

// Keeps the latest samples of the node. Each source has its own thread, so one that hangs costs only its own figures.
// Only the agent's loop may call it, except for gpus().
class Telemetry {
 public:
  Telemetry(const platform::Loop& loop, const Path& sysroot, v1::Inventory inventory,
            const std::shared_ptr<ClockCap>& cap);

  void watch_filesystem(const Path& folder);
  void add_samples(const v1::Inventory& inventory, const RankRoots& ranks, v1::Health& health) const;
  // Asks every source for a new reading. Each result waits for one source, and may be called from any thread.
  std::vector<std::function<void(std::chrono::steady_clock::time_point)>> refresh() const;
  GpuActivity gpus() const;

 private:
  void add_gpus(const v1::Inventory& inventory, const RankRoots& ranks, v1::Health& health) const;

  const platform::Loop& loop_;
  const v1::Inventory inventory_;
  platform::Sampler<v1::Health> host_;
  platform::Sampler<v1::HostSample> temperatures_;
  platform::Sampler<std::vector<v1::LinkSample>> links_;
  platform::Sampler<GpuReading> gpus_;
  std::map<Path, platform::Sampler<std::optional<v1::FilesystemSample>>> filesystems_;
};

}  // namespace sparkd::agent
