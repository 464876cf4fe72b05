#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "sparkd/v1/model.pb.h"

// Measures transfers, and limits their rate. Any thread may call all of these.
namespace sparkd::agent {

// Holds the progress of the work on one asset.
class ProgressMeter {
 public:
  void begin(const std::string& doing, uint64_t done = 0, uint64_t total = 0);
  void end() { begin(""); }
  // `bytes` is negative when data is discarded.
  void add(int64_t bytes);
  // Returns nothing while no work is under way. The rate covers the last seconds.
  std::optional<v1::Transfer> read();

 private:
  std::mutex mutex_;
  v1::Transfer transfer_;
  std::deque<std::pair<std::chrono::steady_clock::time_point, uint64_t>> readings_;
};

class RateLimiter {
 public:
  explicit RateLimiter(uint64_t bytes_per_second = 0) : rate_(bytes_per_second) {}

  // A rate of 0 means no limit.
  void set_rate(uint64_t bytes_per_second) { rate_ = bytes_per_second; }
  void acquire(size_t bytes, const std::stop_token& stop);

 private:
  std::atomic<uint64_t> rate_;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point free_at_;
};

struct TransferCounters {
  std::atomic<uint64_t> downloaded;
  std::atomic<uint64_t> received;
  std::atomic<uint64_t> sent;
  std::atomic<uint64_t> damaged_files;
};

// Lowers the CPU and disk priority of the calling thread, and of those that it starts, below that of engines.
void lower_thread_priority();

}  // namespace sparkd::agent
