#pragma once

#include <atomic>

#include "core/gateway/routing.h"
#include "daemon/control/state.h"
#include "daemon/gateway/route_table.h"

namespace sparkd::daemon {

// The controller's side of the gateway: it keeps the routes up to date, and loads and unloads models on demand. The
// controller's loop owns it, but any thread may use `route_table`.
class GatewaySync {
 public:
  // `call_soon` has step() called on that loop.
  GatewaySync(State& state, std::function<void()> call_soon);

  // Call it after each change of intent, and before any agent is told of it.
  void publish();
  // Loads and unloads. Until the nodes have had time to report, `may_act` is false.
  void step(const std::map<std::string, v1::Traffic>& traffic, bool may_act);
  v1::GatewayStatus status() const;
  // For ten minutes, or until the controller ends.
  void suspend_loading();

  core::GatewayConfig config;
  v1::GatewayStatus listener;  // Says where the gateway listens, or why it does not.
  RouteTable route_table;

 private:
  using Time = std::chrono::milliseconds;

  void note_usage();
  void take_turns();
  void relieve_stand_ins();
  void explain_cut_offs();

  State& state_;
  core::Holds holds_;
  std::set<std::string> busy_;  // These two as in core::Usage.
  std::map<std::string, Time> last_worked_;
  std::map<std::string, uint64_t> cut_offs_;  // By model.
  std::map<std::string, Time> explained_;
  Time suspended_until_{};
  std::atomic<bool> is_called_ = false;
};

}  // namespace sparkd::daemon
