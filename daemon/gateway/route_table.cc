#include "daemon/gateway/route_table.h"

#include "platform/clock.h"

namespace sparkd::daemon {

using platform::monotonic_time;

void Switchboard::set_routes(core::Routes routes) {
  const std::scoped_lock lock(mutex_);
  if (!dispatcher_.set_routes(std::move(routes))) return;
  core::prune_request_stats(accounts_, *dispatcher_.routes());
  if (on_routes_) on_routes_();
}

core::Usage Switchboard::usage() const {
  const std::scoped_lock lock(mutex_);
  return dispatcher_.usage(monotonic_time());
}

core::RequestStatsMap Switchboard::accounts() const {
  const std::scoped_lock lock(mutex_);
  return accounts_;
}

size_t Switchboard::connections() const {
  const std::scoped_lock lock(mutex_);
  return connections_;
}

void Switchboard::on_routes(std::function<void()> listener) {
  const std::scoped_lock lock(mutex_);
  on_routes_ = std::move(listener);
}

std::shared_ptr<const core::Routes> Switchboard::routes() const {
  const std::scoped_lock lock(mutex_);
  return dispatcher_.routes();
}

std::optional<core::Refusal> Switchboard::admit(Claim& claim) {
  const std::scoped_lock lock(mutex_);
  const bool was_queued = claim.queued;
  std::optional<core::Refusal> refusal = dispatcher_.dispatch(claim, monotonic_time());
  if (claim.queued && !was_queued) on_news_();
  return refusal;
}

void Switchboard::eject(Claim& claim, const std::string& trouble) {
  const std::scoped_lock lock(mutex_);
  dispatcher_.eject(claim, trouble, monotonic_time());
}

void Switchboard::leave(Claim& claim) {
  const std::scoped_lock lock(mutex_);
  if (dispatcher_.leave(claim, monotonic_time())) on_news_();
}

void Switchboard::book(const core::RequestRecord& receipt) {
  const std::scoped_lock lock(mutex_);
  core::record_request(accounts_, receipt);
}

void Switchboard::count_connections(size_t count) {
  const std::scoped_lock lock(mutex_);
  connections_ = count;
}

}  // namespace sparkd::daemon
