#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "core/gateway/dispatcher.h"
#include "core/gateway/request_stats.h"

namespace sparkd::daemon {

// The routes, which the controller's loop writes, and the requests on them, which the gateway counts. Any thread may
// call it. Routes are set and requests dispatched under one lock, so the usage that the controller reads after removing
// a backend includes every request that the backend will ever get.
class RouteTable {
 public:
  using Ticket = core::Dispatcher::Ticket;

  // The controller calls these. `wake_controller` is called when a request begins to wait, and when a drain has ended.
  explicit RouteTable(std::function<void()> wake_controller) : wake_controller_(std::move(wake_controller)) {}
  void set_routes(core::Routes routes);
  void set_running(const std::map<std::string, uint32_t>& running);
  core::Usage usage() const;
  core::EndedRequests take_ended();
  core::RequestStatsMap request_stats() const;
  size_t connections() const { return connections_; }

  // The gateway calls these.
  void on_routes(std::function<void()> listener);
  std::shared_ptr<const core::Routes> routes() const;
  std::optional<core::Refusal> dispatch(Ticket& ticket);
  void note_output(const Ticket& ticket);
  void note_reply_id(const Ticket& ticket, std::string_view id);
  void eject(Ticket& ticket, const std::string& error);
  void leave(Ticket& ticket);
  void record(core::RequestRecord request);
  void set_connections(size_t count) { connections_ = count; }

 private:
  mutable std::mutex mutex_;
  core::Dispatcher dispatcher_;
  core::RequestStatsMap request_stats_;
  core::EndedRequests ended_;
  std::atomic<size_t> connections_ = 0;
  const std::function<void()> wake_controller_;
  std::function<void()> on_routes_;
};

}  // namespace sparkd::daemon
