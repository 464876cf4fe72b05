#pragma once

#include <functional>
#include <mutex>

#include "core/gateway/dispatcher.h"
#include "core/gateway/request_stats.h"

namespace sparkd::daemon {

// Where the controller's loop and the gateway's meet. Since routes are set and requests admitted under one lock, the
// usage that the controller reads after taking a backend away holds every request that it will ever get.
class Switchboard {
 public:
  using Claim = core::Dispatcher::Ticket;

  // For the controller. `on_news` is told of a request that begins to wait, and of a drain that has ended.
  explicit Switchboard(std::function<void()> on_news) : on_news_(std::move(on_news)) {}
  void set_routes(core::Routes routes);
  core::Usage usage() const;
  core::RequestStatsMap accounts() const;
  size_t connections() const;

  // For the gateway.
  void on_routes(std::function<void()> listener);
  std::shared_ptr<const core::Routes> routes() const;
  std::optional<core::Refusal> admit(Claim& claim);
  void eject(Claim& claim, const std::string& trouble);
  void leave(Claim& claim);
  void book(const core::RequestRecord& receipt);
  void count_connections(size_t count);

 private:
  mutable std::mutex mutex_;
  core::Dispatcher dispatcher_;
  core::RequestStatsMap accounts_;
  size_t connections_ = 0;
  const std::function<void()> on_news_;
  std::function<void()> on_routes_;
};

}  // namespace sparkd::daemon
