#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>

namespace sparkd::platform {

// A bounded queue. Any thread may push and pop.
template <typename T>
class Channel {
 public:
  explicit Channel(size_t capacity) : capacity_(capacity) {}

  // Waits for room. Returns false once the channel is closed.
  bool push(T value) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_ || queue_.size() < capacity_; });
    if (closed_) return false;
    queue_.push_back(std::move(value));
    changed_.notify_all();
    return true;
  }

  // Pushes without waiting. The value replaces one that is `outdated`; otherwise a full channel drops its oldest.
  void push_or_replace(T value, const std::function<bool(const T&)>& outdated = nullptr) {
    const std::scoped_lock lock(mutex_);
    if (const auto old = outdated ? std::ranges::find_if(queue_, outdated) : queue_.end(); old != queue_.end()) {
      *old = std::move(value);
      return;
    }
    if (queue_.size() >= capacity_) queue_.pop_front();
    queue_.push_back(std::move(value));
    changed_.notify_all();
  }

  // Returns nothing after `timeout`, or at once if the channel is closed and drained.
  std::optional<T> pop(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, timeout, [&] { return closed_ || !queue_.empty(); });
    if (queue_.empty()) return std::nullopt;
    T value = std::move(queue_.front());
    queue_.pop_front();
    changed_.notify_all();
    return value;
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

  bool closed() const {
    const std::scoped_lock lock(mutex_);
    return closed_;
  }

 private:
  size_t capacity_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<T> queue_;
  bool closed_ = false;
};

}  // namespace sparkd::platform
