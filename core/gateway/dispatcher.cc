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

// Chooses the backend with the fewest requests, and takes turns among equals.
const Backend* Dispatcher::choose(const NamedModel& model, const Route& route, Time now) {
  const Backend* best = nullptr;
  const auto order = [&](const Backend& it) {
    const Load& load = loads_.at(it.id);
    return std::tuple(it.node_offline, !it.low_memory_node.empty(), load.in_flight, load.turn);
  };
  for (const Backend& backend : route.backends) {
    const Load& load = loads_.at(backend.id);
    if (!model.suits(backend) || (!backend.low_memory_node.empty() && load.in_flight > 0) || now < load.ejected_until)
      continue;
    if (best == nullptr || order(backend) < order(*best)) best = &backend;
  }
  return best;
}

std::optional<Refusal> Dispatcher::dispatch(Ticket& ticket, Time now) {
  leave(ticket, now);
  const auto named = routes_->models.find(ticket.name);
  if (named == routes_->models.end()) {
    ticket.model.reset();
    return refusal_of(404, "model_not_found", unknown_model(*routes_, ticket.name));
  }
  ticket.model = {routes_, &named->second};
  const Route& route = routes_->routes.at(ticket.model->route);
  Queue& queue = queues_[ticket.model->route];
  queue.last_request = now;
  // Backends that take long to fail would otherwise be tried in turn for ever.
  if (std::exchange(ticket.has_just_failed, false) && now - *ticket.unreachable_since >= kUnreachableTimeout) {
    if (std::optional<Refusal> refusal = keep_waiting(ticket, route, now)) return refusal;
  }
  if (const Backend* backend = choose(*ticket.model, route, now)) {
    ticket.backend = {routes_, backend};
    Load& load = loads_.at(backend->id);
    load.turn = ++turns_;
    ++load.in_flight;
    ++queue.in_flight;
    return std::nullopt;
  }
  if (std::optional<Refusal> refusal = keep_waiting(ticket, route, now)) return refusal;
  if (queue.arrivals.size() >= kMaxQueueLength)
    return Refusal{429, "queue_full",
                   fmt::format("{}, and {} requests wait for it; try again later", ticket.reason, kMaxQueueLength), 10};
  queue.arrivals.insert(ticket.arrived);
  ticket.queued = true;
  return std::nullopt;
}

std::optional<Refusal> Dispatcher::keep_waiting(Ticket& ticket, Route route, Time now) {
  if (std::erase_if(route.backends, [&](const Backend& it) { return !ticket.model->suits(it); }) > 0) {
    route.state = ticket.model->state(route);
    route.reason =
        fmt::format("{} serves another model{}", ticket.model->route,
                    route.state == Route::State::kDown ? "; see `sparkd status`" : " until this one is ready");
  }
  const auto has_lasted = [&](std::optional<Time>& since, Time limit) {
    since = since.value_or(now);
    return now - *since >= std::min<Time>(limit, route.wait_timeout);
  };
  ticket.reason = route.reason;
  if (route.state == Route::State::kDown) return Refusal{503, "model_down", route.reason};
  const auto low_memory_node =
      std::ranges::find_if(route.backends, [](const Backend& it) { return !it.low_memory_node.empty(); });
  if (low_memory_node != route.backends.end()) {
    ticket.reason = low_memory_node->low_memory_node + " is near its memory floor";
    if (!has_lasted(ticket.low_memory_since, kLowMemoryTimeout)) return std::nullopt;
    return Refusal{429, "low_memory", ticket.reason + "; send fewer requests at once, or free some memory there", 5};
  }
  ticket.low_memory_since.reset();
  if (!route.backends.empty()) {
    const Backend& backend = route.backends.front();
    ticket.reason =
        fmt::format("the engine at {} does not answer: {}", backend.url.origin, loads_.at(backend.id).error);
    // A node that is offline may be rebooting.
    if (!backend.node_offline && has_lasted(ticket.unreachable_since, kUnreachableTimeout))
      return Refusal{502, "unreachable", ticket.reason + "; check that the head can reach it"};
  } else {
    ticket.unreachable_since.reset();
  }
  if (now - ticket.arrived < route.wait_timeout) return std::nullopt;
  return Refusal{
      503, "not_ready",
      fmt::format("{}, and the request has waited {} s; try again later", ticket.reason, route.wait_timeout.count()),
      10};
}

void Dispatcher::eject(Ticket& ticket, const std::string& error, Time now) {
  ticket.has_just_failed = true;
  ticket.unreachable_since = ticket.unreachable_since.value_or(now);
  Load& load = loads_.at(ticket.backend->id);
  load.ejected_until = now + kEjectionTime;
  load.error = error;
}

bool Dispatcher::leave(Ticket& ticket, Time now) {
  if (!ticket.queued && !ticket.backend) return false;
  Queue& queue = queues_.at(ticket.model->route);
  queue.last_request = now;
  if (std::exchange(ticket.queued, false)) {
    queue.arrivals.erase(queue.arrivals.find(ticket.arrived));
    return false;
  }
  --queue.in_flight;
  const auto load = loads_.find(std::exchange(ticket.backend, nullptr)->id);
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
