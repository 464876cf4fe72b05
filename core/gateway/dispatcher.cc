#include "core/gateway/dispatcher.h"

#include <tuple>
#include <utility>

namespace sparkd::core {

bool Dispatcher::set_routes(Routes routes) {
  if (routes == *routes_) return false;
  routes_ = std::make_shared<const Routes>(std::move(routes));
  for (auto& [id, load] : loads_) load.routed = false;
  for (const auto& [name, route] : routes_->routes) {
    for (const Backend& backend : route.backends) {
      loads_[backend.id].attempt = backend.attempt;
      loads_[backend.id].routed = true;
    }
  }
  std::erase_if(loads_, [](const auto& it) { return !it.second.routed && it.second.in_flight == 0; });
  std::erase_if(queues_, [&](const auto& it) {
    return !routes_->routes.contains(it.first) && it.second.in_flight == 0 && it.second.arrivals.empty();
  });
  return true;
}

// The one with the fewest requests, and of those the one whose turn it is.
const Backend* Dispatcher::choose(const NamedModel& model, const Route& route, Time now) {
  const Backend* best = nullptr;
  const auto order = [&](const Backend& it) {
    const Load& load = loads_.at(it.id);
    return std::tuple(it.silent, !it.crowded.empty(), load.in_flight, load.turn);
  };
  for (const Backend& backend : route.backends) {
    const Load& load = loads_.at(backend.id);
    if (!model.suits(backend) || (!backend.crowded.empty() && load.in_flight > 0) || now < load.shunned_until) continue;
    if (best == nullptr || order(backend) < order(*best)) best = &backend;
  }
  return best;
}

std::optional<Refusal> Dispatcher::admit(Claim& claim, Time now) {
  leave(claim, now);
  const auto named = routes_->models.find(claim.name);
  if (named == routes_->models.end()) {
    claim.model.reset();
    return refusal_of(404, "model_not_found", unknown_model(*routes_, claim.name));
  }
  claim.model = {routes_, &named->second};
  const Route& route = routes_->routes.at(claim.model->route);
  Queue& queue = queues_[claim.model->route];
  queue.last_request = now;
  // Backends that take long to fail would otherwise be tried in turn for ever.
  if (std::exchange(claim.has_just_failed, false) && now - *claim.unreachable_since >= kPatienceForAnEngine) {
    if (std::optional<Refusal> refusal = keep_waiting(claim, route, now)) return refusal;
  }
  if (const Backend* backend = choose(*claim.model, route, now)) {
    claim.backend = {routes_, backend};
    Load& load = loads_.at(backend->id);
    load.turn = ++turns_;
    ++load.in_flight;
    ++queue.in_flight;
    return std::nullopt;
  }
  if (std::optional<Refusal> refusal = keep_waiting(claim, route, now)) return refusal;
  if (queue.arrivals.size() >= kLongestQueue)
    return Refusal{429, "queue_full",
                   fmt::format("{}, and {} requests wait for it; try again later", claim.reason, kLongestQueue), 10};
  queue.arrivals.insert(claim.arrived);
  claim.queued = true;
  return std::nullopt;
}

std::optional<Refusal> Dispatcher::keep_waiting(Claim& claim, Route route, Time now) {
  if (std::erase_if(route.backends, [&](const Backend& it) { return !claim.model->suits(it); }) > 0) {
    route.state = claim.model->state(route);
    route.reason =
        fmt::format("{} serves another model{}", claim.model->route,
                    route.state == Route::State::kDown ? "; see `sparkd status`" : " until this one is ready");
  }
  const auto has_lasted = [&](std::optional<Time>& since, Time limit) {
    since = since.value_or(now);
    return now - *since >= std::min<Time>(limit, route.patience);
  };
  claim.reason = route.reason;
  if (route.state == Route::State::kDown) return Refusal{503, "model_down", route.reason};
  const auto crowded = std::ranges::find_if(route.backends, [](const Backend& it) { return !it.crowded.empty(); });
  if (crowded != route.backends.end()) {
    claim.reason = crowded->crowded + " is near its memory floor";
    if (!has_lasted(claim.crowded_since, kPatienceForMemory)) return std::nullopt;
    return Refusal{429, "low_memory", claim.reason + "; send fewer requests at once, or free some memory there", 5};
  }
  claim.crowded_since.reset();
  if (!route.backends.empty()) {
    const Backend& backend = route.backends.front();
    claim.reason =
        fmt::format("the engine at {} does not answer: {}", backend.url.origin, loads_.at(backend.id).trouble);
    // A node that is offline may be rebooting.
    if (!backend.silent && has_lasted(claim.unreachable_since, kPatienceForAnEngine))
      return Refusal{502, "unreachable", claim.reason + "; check that the head can reach it"};
  } else {
    claim.unreachable_since.reset();
  }
  if (now - claim.arrived < route.patience) return std::nullopt;
  return Refusal{
      503, "not_ready",
      fmt::format("{}, and the request has waited {} s; try again later", claim.reason, route.patience.count()), 10};
}

void Dispatcher::shun(Claim& claim, const std::string& trouble, Time now) {
  claim.has_just_failed = true;
  claim.unreachable_since = claim.unreachable_since.value_or(now);
  Load& load = loads_.at(claim.backend->id);
  load.shunned_until = now + kShunned;
  load.trouble = trouble;
}

bool Dispatcher::leave(Claim& claim, Time now) {
  if (!claim.queued && !claim.backend) return false;
  Queue& queue = queues_.at(claim.model->route);
  queue.last_request = now;
  if (std::exchange(claim.queued, false)) {
    queue.arrivals.erase(queue.arrivals.find(claim.arrived));
    return false;
  }
  --queue.in_flight;
  const auto load = loads_.find(std::exchange(claim.backend, nullptr)->id);
  if (--load->second.in_flight > 0 || load->second.routed) return false;
  loads_.erase(load);
  return true;
}

Usage Dispatcher::usage(Time now) const {
  Usage usage;
  for (const auto& [name, queue] : queues_) {
    usage.deployments[name] = {queue.in_flight, static_cast<uint32_t>(queue.arrivals.size()),
                               queue.arrivals.empty() ? Time() : now - *queue.arrivals.begin(),
                               queue.in_flight > 0 ? Time() : now - queue.last_request};
  }
  for (const auto& [id, load] : loads_) {
    if (load.in_flight > 0) usage.requests[load.attempt] += load.in_flight;
  }
  return usage;
}

}  // namespace sparkd::core
