#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "platform/fd.h"

namespace sparkd::platform {

// Takes a reading again and again on a thread of its own; any thread may ask for the result. A driver or a mount can
// block the reading for good, and then nothing waits for it, so `read` must own all that it uses.
template <typename T>
class Sampler {
 public:
  Sampler(std::chrono::milliseconds period, std::chrono::milliseconds deadline, std::function<T()> read)
      : deadline_(deadline),
        thread_([shared = shared_, period, read = std::move(read)](const std::stop_token& stop) mutable {
          run(*shared, period, std::move(read), stop);
          const std::scoped_lock lock(shared->mutex);
          shared->ended = true;
          shared->changed.notify_all();
        }) {}

  ~Sampler() {
    thread_.request_stop();
    std::unique_lock lock(shared_->mutex);
    if (!shared_->changed.wait_for(lock, std::chrono::milliseconds(500), [&] { return shared_->ended; }))
      thread_.detach();
  }

  // Returns whether the reading in progress has passed its deadline.
  bool overdue() const {
    const std::scoped_lock lock(shared_->mutex);
    return shared_->began && Clock::now() - *shared_->began > deadline_;
  }

  // Returns nothing before the first reading, or while one is overdue.
  std::optional<T> latest() const { return overdue() ? std::nullopt : last(); }

  // Asks for a reading at once. The returned function waits for that reading until the time that it is given.
  std::function<void(std::chrono::steady_clock::time_point)> refresh() const {
    const std::scoped_lock lock(shared_->mutex);
    shared_->changed.notify_all();
    return [shared = shared_, ticket = ++shared_->asked](Clock::time_point until) {
      std::unique_lock waiting(shared->mutex);
      shared->changed.wait_until(waiting, until, [&] { return shared->answered >= ticket; });
    };
  }

  // Returns the last reading, however old it is.
  std::optional<T> last() const {
    const std::scoped_lock lock(shared_->mutex);
    return shared_->value;
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Shared {
    std::mutex mutex;
    std::condition_variable_any changed;
    std::optional<T> value;
    std::optional<Clock::time_point> began;
    bool ended = false;
    uint64_t asked = 0;
    uint64_t answered = 0;
  };

  static void run(Shared& shared, std::chrono::milliseconds period, std::function<T()>&& given,
                  const std::stop_token& stop) {
    const std::function<T()> read = std::move(given);  // Destroying `read` may block too.
    std::unique_lock lock(shared.mutex);
    do {
      shared.began = Clock::now();
      const uint64_t asked = shared.asked;
      lock.unlock();
      T value = read();
      lock.lock();
      shared.value = std::move(value);
      shared.began.reset();
      shared.answered = asked;
      shared.changed.notify_all();
      shared.changed.wait_for(lock, stop, period, [&] { return shared.asked > asked; });
    } while (!stop.stop_requested());
  }

  const std::chrono::milliseconds deadline_;
  const std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  std::jthread thread_;
};

}  // namespace sparkd::platform
