#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "cli/connection/client.h"

namespace sparkd::cli {

// Prints how each rank of a start is getting on: every change of phase, and now and then its latest activity or log
// line. One thread at a time may call show(); the logs are read on a thread of their own.
class StartProgress {
 public:
  explicit StartProgress(std::string workload) : workload_(std::move(workload)) {}
  ~StartProgress();

  void show(const Client& client, const v1::GroupStatus& group);

 private:
  using Clock = std::chrono::steady_clock;
  struct Shown {
    v1::Phase phase = v1::Phase::NO_PHASE;
    std::string activity;
    std::string log_line;
    Clock::time_point at;
    int warnings = 0;
  };

  void follow_logs(const Client& client);
  std::string latest_line(uint32_t rank);

  const std::string workload_;
  const Clock::time_point began_ = Clock::now();
  std::map<uint32_t, Shown> shown_;
  v1::StartPhase phase_ = v1::UNRECORDED;
  bool reported_nccl_probe_ = false;
  bool reported_plain_start_ = false;
  std::mutex mutex_;
  std::map<uint32_t, std::string> latest_lines_;
  std::jthread follower_;
};

}  // namespace sparkd::cli
