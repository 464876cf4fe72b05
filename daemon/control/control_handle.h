#pragma once

#include <thread>

#include "daemon/control/on_loop.h"
#include "daemon/control/state.h"

namespace sparkd::daemon {

class Controller;
class Sessions;

// What a handler or a background thread may do with the cluster: read it, change it, and wait for it to change. Any
// thread but the loop's may call it. Work runs on the loop, with arguments as in OnLoop::call.
class ControlHandle {
 public:
  explicit ControlHandle(Controller& controller);

  // Returns a handle whose changes are recorded as made by `caller`.
  ControlHandle as(std::string caller) const {
    ControlHandle copy = *this;
    copy.caller_ = std::move(caller);
    return copy;
  }
  const std::string& caller() const { return caller_; }
  void record(core::EventType type, const std::string& message) const;

  // Runs `work(const core::Cluster&, args...)`.
  template <typename Work, typename... Args>
  auto read(Work work, const Args&... args) const {
    return call([&](const State& state, auto&... rest) { return std::invoke(work, state.cluster(), rest...); },
                args...);
  }
  // Runs `work(State&, args...)`.
  template <typename Work, typename... Args>
  auto call(Work work, const Args&... args) const {
    return state_.call(
        [&](State& state, auto&... rest) {
          const State::Acting acting(state, caller_);
          return std::invoke(work, state, rest...);
        },
        args...);
  }
  // Runs `work(State&, args...)` that starts or stops something. It waits for the nodes' first reports, and is refused
  // while a restore awaits confirmation.
  template <typename Work, typename... Args>
  auto change(Work work, const Args&... args) const {
    await_nodes();
    return call(
        [&](State& state, auto&... rest) { return prepare_change().and_then([&] { return work(state, rest...); }); },
        args...);
  }
  v1::ClusterStatus status() const;

  // Blocks in the controller's first seconds, so that no node counts as offline only because it has not reconnected.
  void await_nodes() const;
  // Blocks until the state may have changed since `seen`, which starts at 0. Returns false on a timeout.
  bool await_change(uint64_t& seen, std::chrono::milliseconds timeout = std::chrono::milliseconds(250)) const;
  // Starts a thread that calls `work` after each change. The thread must end before the controller does.
  std::jthread watch(std::function<void(const std::stop_token&)> work) const;

 private:
  friend class AgentCall;

  Result<> prepare_change() const;

  Controller* controller_;
  OnLoop<State> state_;
  OnLoop<Sessions> sessions_;
  std::string caller_;
};

// Fails while the controller waits for a restore to be confirmed.
Result<> check_not_held(const core::Cluster& cluster);

}  // namespace sparkd::daemon
