#pragma once

#include <atomic>

#include "core/gateway/routing.h"
#include "daemon/control/request_log.h"
#include "daemon/control/state.h"
#include "daemon/gateway/route_table.h"

namespace sparkd::daemon {

// The controller's side of the gateway: it keeps the routes up to date, and reports their use. The
// controller's loop owns it, but any thread may use `route_table`.
class GatewaySync {
 public:
  // `call_soon` is called from any thread when a request needs the control loop.
  GatewaySync(State& state, std::function<void()> call_soon);

  // Replaces the routes. Call this after each change of intent, and before any agent is told of it.
  void publish();
  // Tells the control loop what is asked of each deployment, through the gateway or not.
  void observe(const std::map<std::string, v1::Traffic>& traffic);
  v1::GatewayStatus status() const;

  core::GatewayConfig config;
  v1::GatewayStatus listener;  // Says where the gateway listens, or why it does not.
  RouteTable route_table;
  RequestLog request_log;

 private:
  using Time = std::chrono::milliseconds;

  void note_usage();
  void explain_cut_offs();

  State& state_;
  std::set<std::string> busy_;  // As in core::Usage.
  std::map<std::string, Time> last_worked_;
  std::map<std::string, uint64_t> cut_offs_;  // By model.
  std::map<std::string, Time> explained_;
  std::atomic<bool> is_called_ = false;
};

}  // namespace sparkd::daemon
