#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "sparkd/v1/model.pb.h"

// Counting bytes, and slowing them down. All of these are for any thread.
namespace sparkd::agent {

// How the work on one asset is getting on.
class Meter {
 public:
  void begin(const std::string& doing, uint64_t done = 0, uint64_t total = 0);
  void end() { begin(""); }
  // Negative for bytes that turn out to be of no use.
  void add(int64_t bytes);
  // Nothing between an end and a beginning. The rate is over the last readings.
  std::optional<v1::Transfer> read();

 private:
  std::mutex mutex_;
  v1::Transfer transfer_;
  std::deque<std::pair<std::chrono::steady_clock::time_point, uint64_t>> readings_;
};

class Throttle {
 public:
  explicit Throttle(uint64_t bytes_per_second = 0) : rate_(bytes_per_second) {}

  // 0 is no limit.
  void set_rate(uint64_t bytes_per_second) { rate_ = bytes_per_second; }
  void pass(size_t bytes, const std::stop_token& stop);

 private:
  std::atomic<uint64_t> rate_;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point free_at_;
};

struct Totals {
  std::atomic<uint64_t> downloaded;
  std::atomic<uint64_t> received;
  std::atomic<uint64_t> sent;
  std::atomic<uint64_t> damaged_files;
};

// Lets the calling thread, and those that it starts, give way to engines for the CPU and the disk.
void give_way();

}  // namespace sparkd::agent
