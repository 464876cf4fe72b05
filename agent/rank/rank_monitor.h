#pragma once

#include <atomic>
#include <mutex>

#include "agent/host/telemetry.h"
#include "agent/runtime/executor.h"
#include "core/health/progress_tracker.h"
#include "core/lifecycle/log_reader.h"

namespace sparkd::agent {

struct RunningRank {
  RankInstance instance;
  v1::Release release;  // The release is empty until the controller has sent it.
  bool ready = false;
  bool serving = false;  // Every rank of its group has loaded.
};

// Collects the evidence of one released rank's health: its log, its activity, its metrics and its answers. Each method
// that takes a stop token runs on a thread of its own until it is stopped; any thread may call the others.
class RankMonitor {
 public:
  RankMonitor(RunningRank rank, Executor& executor);

  void read_log(const std::stop_token& stop);
  // Runs only while the rank starts.
  void watch_progress_bar(const std::stop_token& stop);
  // Calls `while_loading` with each sample, until the group serves.
  void sample_work(const std::function<GpuActivity()>& gpus, const std::function<void()>& while_loading,
                   const std::stop_token& stop);
  // These two run once the rank's probe has passed.
  void scrape(const std::function<void(v1::EngineSample)>& send, const std::stop_token& stop);
  void send_requests(const std::stop_token& stop);

  void set_serving(bool serving) { serving_ = serving; }
  pid_t root() const { return root_; }
  void add_to(v1::RankReport& report) const;

 private:
  template <typename Use>
  auto with_tracker(Use use);

  const RunningRank rank_;
  Executor& executor_;
  std::atomic<pid_t> root_ = 0;
  std::atomic<bool> serving_ = false;
  mutable std::mutex mutex_;
  core::LogReader log_;
  core::ProgressTracker tracker_;
};

}  // namespace sparkd::agent
