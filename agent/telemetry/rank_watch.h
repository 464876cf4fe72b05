#pragma once

#include <atomic>
#include <mutex>

#include "agent/rank/executor.h"
#include "agent/telemetry/gpus.h"
#include "core/health/pulse.h"

namespace sparkd::agent {

// What is known of one released rank. Each of the methods that take a token runs on a thread of its own until
// that is stopped.
class RankWatch {
 public:
  struct Gpus {
    core::WorkSample::Gpu state = core::WorkSample::Gpu::kIdle;
    std::vector<GpuProcess> processes;
  };

  RankWatch(RunningRank rank, Executor& executor);

  void read_log(const std::stop_token& stop);
  // For a rank that starts.
  void watch_drawing(const std::stop_token& stop);
  // Calls `while_loading` with each sample, until the group serves.
  void sample_work(const std::function<Gpus()>& gpus, const std::function<void()>& while_loading,
                   const std::stop_token& stop);
  // These two are for a rank whose probe has passed.
  void scrape(const std::function<void(v1::EngineSample)>& send, const std::stop_token& stop);
  void send_requests(const std::stop_token& stop);

  void set_serving(bool serving) { serving_ = serving; }
  pid_t root() const { return root_; }
  void add_to(v1::RankReport& report) const;

 private:
  template <typename Use>
  auto with_pulse(Use use);

  const RunningRank rank_;
  Executor& executor_;
  std::atomic<pid_t> root_ = 0;
  std::atomic<bool> serving_ = false;
  mutable std::mutex mutex_;
  v1::LogSummary log_;
  core::Pulse pulse_;
};

}  // namespace sparkd::agent
