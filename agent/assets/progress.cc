#include "agent/assets/progress.h"

#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "platform/fd.h"

namespace sparkd::agent {

using namespace std::chrono_literals;

void ProgressMeter::begin(const std::string& doing, uint64_t done, uint64_t total) {
  const std::scoped_lock lock(mutex_);
  if (doing != transfer_.doing() || done < transfer_.done_bytes())
    readings_ = {{std::chrono::steady_clock::now(), done}};
  transfer_.set_doing(doing);
  transfer_.set_done_bytes(done);
  transfer_.set_total_bytes(total);
}

void ProgressMeter::add(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  transfer_.set_done_bytes(std::max<int64_t>(0, static_cast<int64_t>(transfer_.done_bytes()) + bytes));
  if (bytes < 0) readings_.clear();
}

std::optional<v1::Transfer> ProgressMeter::read() {
  const std::scoped_lock lock(mutex_);
  if (transfer_.doing().empty()) return std::nullopt;
  const auto now = std::chrono::steady_clock::now();
  readings_.emplace_back(now, transfer_.done_bytes());
  while (now - readings_.front().first > 8s) readings_.pop_front();
  const auto [then, before] = readings_.front();
  const std::chrono::duration<double> time = now - then;
  transfer_.set_bytes_per_second(time < 200ms ? 0
                                              : static_cast<double>(transfer_.done_bytes() - before) / time.count());
  return transfer_;
}

void RateLimiter::acquire(size_t bytes, const std::stop_token& stop) {
  const uint64_t rate = rate_;
  if (rate == 0) return;
  std::unique_lock lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  // Sleeping too long earns a little credit, and idling earns no more.
  free_at_ = std::max(free_at_, now - 20ms) + std::chrono::nanoseconds(bytes * 1'000'000'000 / rate);
  const auto wait = std::chrono::duration_cast<std::chrono::milliseconds>(free_at_ - now);
  lock.unlock();
  if (wait > 0ms) platform::pause(stop, wait);
}

void lower_thread_priority() {
  constexpr int kThisThread = 1;
  constexpr unsigned kLowestBestEffort = (2U << 13U) | 7U;
  ::setpriority(PRIO_PROCESS, ::gettid(), 10);
  ::syscall(SYS_ioprio_set, kThisThread, 0, kLowestBestEffort);
}

}  // namespace sparkd::agent
