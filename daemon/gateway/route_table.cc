#include "daemon/gateway/route_table.h"

#include <utility>

#include "platform/clock.h"

namespace sparkd::daemon {

using platform::monotonic_time;

void RouteTable::set_routes(core::Routes routes) {
  const std::scoped_lock lock(mutex_);
  if (!dispatcher_.set_routes(std::move(routes))) return;
  core::prune_request_stats(request_stats_, *dispatcher_.routes());
  if (on_routes_) on_routes_();
}

void RouteTable::set_running(const std::map<std::string, uint32_t>& running) {
  const std::scoped_lock lock(mutex_);
  dispatcher_.set_running(running);
}

core::EndedRequests RouteTable::take_ended() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(ended_, {});
}

core::Usage RouteTable::usage() const {
  const std::scoped_lock lock(mutex_);
  return dispatcher_.usage(monotonic_time());
}

core::RequestStatsMap RouteTable::request_stats() const {
  const std::scoped_lock lock(mutex_);
  return request_stats_;
}

void RouteTable::on_routes(std::function<void()> listener) {
  const std::scoped_lock lock(mutex_);
  on_routes_ = std::move(listener);
}

std::shared_ptr<const core::Routes> RouteTable::routes() const {
  const std::scoped_lock lock(mutex_);
  return dispatcher_.routes();
}

std::optional<core::Refusal> RouteTable::dispatch(Ticket& ticket) {
  const std::scoped_lock lock(mutex_);
  const bool was_queued = ticket.queued;
  std::optional<core::Refusal> refusal = dispatcher_.dispatch(ticket, monotonic_time());
  if (ticket.queued && !ticket.held && !was_queued) wake_controller_();
  return refusal;
}

void RouteTable::note_output(const Ticket& ticket) {
  const std::scoped_lock lock(mutex_);
  dispatcher_.note_output(ticket);
}

void RouteTable::note_reply_id(const Ticket& ticket, std::string_view id) {
  const std::scoped_lock lock(mutex_);
  dispatcher_.note_reply_id(ticket, id);
}

void RouteTable::eject(Ticket& ticket, const std::string& error) {
  const std::scoped_lock lock(mutex_);
  dispatcher_.eject(ticket, error, monotonic_time());
}

void RouteTable::leave(Ticket& ticket) {
  const std::scoped_lock lock(mutex_);
  if (dispatcher_.leave(ticket, monotonic_time())) wake_controller_();
}

void RouteTable::record(core::RequestRecord request) {
  const std::scoped_lock lock(mutex_);
  core::record_request(request_stats_, request);
  ended_.add(std::move(request));
}

}  // namespace sparkd::daemon
