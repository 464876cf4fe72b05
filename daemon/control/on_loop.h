#pragma once

#include <chrono>
#include <functional>

#include "platform/loop.h"

namespace sparkd::daemon {

// A reference to an object that the controller's loop owns. Any thread may hold and copy the reference, but reaches the
// object only in work that runs on the loop.
template <typename T>
class OnLoop {
 public:
  OnLoop(platform::Loop& loop, T& object) : loop_(&loop), object_(&object) {}

  // Runs `work(object, args...)` on the loop, and returns a copy of its result. An argument that is an OnLoop<U>
  // arrives as a U&. The caller blocks, so it must be another thread.
  template <typename Work, typename... Args>
  auto call(Work work, const Args&... args) const {
    return loop_->call([&] { return std::invoke(work, **this, unwrap(args)...); });
  }
  void post(std::function<void(T&)> work) const {
    loop_->post([self = *this, work = std::move(work)] { work(*self); });
  }
  void every(std::chrono::milliseconds period, std::function<void(T&)> work) const {
    loop_->every(period, [self = *this, work = std::move(work)] { work(*self); });
  }

  // Direct access, for code that runs on the loop already. Any other thread ends the program.
  T& operator*() const {
    loop_->assert_current();
    return *object_;
  }
  T* operator->() const { return &**this; }

 private:
  template <typename U>
  static U& unwrap(const OnLoop<U>& reference) {
    return *reference;
  }
  template <typename U>
  static const U& unwrap(const U& value) {
    return value;  // NOLINT(bugprone-return-const-ref-from-parameter): call() keeps its arguments alive.
  }

  platform::Loop* loop_;
  T* object_;
};

}  // namespace sparkd::daemon
