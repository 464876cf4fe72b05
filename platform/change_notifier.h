#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace sparkd::platform {

// Tells any number of threads that something has changed since they last looked. Any thread.
class ChangeNotifier {
 public:
  void notify() {
    const std::scoped_lock lock(mutex_);
    ++count_;
    changed_.notify_all();
  }

  // Returns false on a timeout. With `seen` at 0, the first call returns at once.
  bool wait(uint64_t& seen, std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    const bool changed = changed_.wait_for(lock, timeout, [&] { return count_ != seen; });
    seen = count_;
    return changed;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  uint64_t count_ = 1;
};

}  // namespace sparkd::platform
