#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "cli/connection/client.h"
#include "core/text/text.h"

namespace sparkd::cli {

// Shows how a start is getting on. A terminal gets one display, which is redrawn in place and leaves nothing behind. A
// pipe gets a line for each phase. One thread at a time may call show(); the logs are read on a thread of their own.
class StartProgress {
 public:
  enum class Warnings : unsigned char { kShown, kLeftOut };

  explicit StartProgress(std::string workload, Warnings warnings = Warnings::kShown)
      : workload_(std::move(workload)), warnings_(warnings) {}
  ~StartProgress();

  // `meanwhile` says what the start waits for, or what serves until it is done.
  void show(const Client& client, const v1::GroupStatus& group, const std::string& meanwhile = "");
  // Shows only the warnings and findings that have not been shown yet.
  void report_news(const v1::GroupStatus& group);

 private:
  using Clock = std::chrono::steady_clock;

  core::Strings display(const v1::GroupStatus& group, const std::string& meanwhile, size_t width);
  void log_stage(const v1::GroupStatus& group);
  void log_progress(const v1::GroupStatus& group);
  void log(const std::string& text);
  std::string activity_of(const v1::RankStatus& rank);
  void follow_logs(const Client& client);

  const std::string workload_;
  const Warnings warnings_;
  const Clock::time_point began_ = Clock::now();
  std::map<uint32_t, int> warnings_shown_;  // By rank.
  bool reported_nccl_probe_ = false;
  bool reported_plain_start_ = false;
  // What a pipe was last told, and when.
  std::string stage_;
  v1::StartPhase phase_ = v1::UNRECORDED;
  std::string detail_;  // Empty at the beginning of each phase.
  Clock::time_point logged_at_ = began_;

  std::mutex mutex_;
  std::map<uint32_t, std::string> latest_lines_;
  std::jthread follower_;
};

}  // namespace sparkd::cli
