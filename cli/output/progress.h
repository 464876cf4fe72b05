#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "cli/connection/client.h"

namespace sparkd::cli {

// Tells how each rank of a start is getting on: every change of phase, and now and then its latest activity or log
// line.
class ProgressPrinter {
 public:
  explicit ProgressPrinter(std::string workload) : workload_(std::move(workload)) {}
  ~ProgressPrinter();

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
  bool told_of_probe_ = false;
  std::mutex mutex_;
  std::map<uint32_t, std::string> latest_lines_;
  std::jthread follower_;
};

}  // namespace sparkd::cli
