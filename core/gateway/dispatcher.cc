#include "core/gateway/dispatcher.h"

#include <tuple>
#include <utility>

namespace sparkd::core {

namespace {

uint64_t hash_of(std::string_view name) {
  return std::hash<std::string_view>()(name);
}

// A conversation that moves has its whole prompt read again, so it stays unless its replica is far busier.
bool is_overloaded(uint32_t in_flight, uint32_t least) {
  constexpr uint32_t kSlack = 4;
  return in_flight >= least + (least / 2) + kSlack;
}

}  // namespace

bool Dispatcher::set_routes(Routes routes) {
  if (routes == *routes_) return false;
  routes_ = std::make_shared<const Routes>(std::move(routes));
  for (auto& [id, load] : loads_) load.routed = false;
  for (const auto& [name, route] : routes_->routes) {
    for (const Backend& backend : route.backends) {
      Load& load = loads_[backend.id];
      load.attempt = backend.attempt;
      load.replica = backend.replica;
      load.hash = hash_of(backend.id);
      load.routed = true;
    }
  }
  std::erase_if(loads_, [](const auto& it) { return !it.second.routed && it.second.requests.in_flight() == 0; });
  std::erase_if(queues_, [&](const auto& it) {
    return !routes_->routes.contains(it.first) && it.second.in_flight == 0 && it.second.arrivals.empty();
  });
  std::erase_if(key_loads_, [](const auto& it) { return it.second.in_flight == 0 && it.second.held == 0; });
  top_priorities_.clear();
  for (const auto& model : routes_->models) {
    int& top = top_priorities_[model.second.route];
    for (const auto& [hash, key] : routes_->keys) top = key.priority > top && key.allows(model) ? key.priority : top;
  }
  return true;
}

void Dispatcher::set_running(const std::map<std::string, uint32_t>& running) {
  for (auto& [id, load] : loads_) {
    const auto found = running.find(load.replica);
    load.requests.set_running(found != running.end() ? std::optional(found->second) : std::nullopt);
  }
}

// The key and the model are looked up each time, since either may change while a request waits.
std::optional<Refusal> Dispatcher::resolve(Ticket& ticket) const {
  ticket.named.reset();
  if (!ticket.key->hash.empty()) {
    const auto key = routes_->keys.find(ticket.key->hash);
    if (key == routes_->keys.end())
      return Refusal{401, "invalid_api_key", "the API key has been revoked; ask for a new one"};
    ticket.key = {routes_, &key->second};
  }
  const auto* named = find_model(routes_->models, ticket.name);
  if (named == nullptr) return refusal_of(404, "model_not_found", unknown_model(*routes_, *ticket.key, ticket.name));
  if (!ticket.key->allows(*named))
    return Refusal{403, "model_not_allowed",
                   fmt::format("the key {} may not use `{}`; /v1/models lists what it may", ticket.key->name,
                               printable(ticket.name))};
  ticket.named = {routes_, named};
  return std::nullopt;
}

// Chooses the conversation's backend, or else the one with the fewest requests, and takes turns among equals. Sets
// `held` if the request could be served, but for the others of its key.
const Backend* Dispatcher::choose(Ticket& ticket, const Route& route, const Queue& queue, Time now) {
  const Key& key = *ticket.key;
  const std::string& name = ticket.model().route;
  const bool is_outranked = key.priority < top_priorities_.at(name);
  // A server outside may be slow to answer without being busy, so only the owner's priorities hold requests for it.
  const auto must_wait = [&](const Backend& it) {
    return (is_outranked || (!it.attempt.empty() && queue.keys.has_other_than(key.name, now))) &&
           loads_.at(it.id).requests.has_share_of(key.name, !is_outranked);
  };
  const auto health = [](const Backend& it) { return std::pair(it.node_offline, !it.low_memory_node.empty()); };
  const auto in_flight = [&](const Backend& it) { return loads_.at(it.id).requests.in_flight(); };
  const auto order = [&](const Backend& it) {
    return std::tuple(health(it), must_wait(it), in_flight(it), loads_.at(it.id).turn);
  };
  const std::optional<uint64_t> earlier = affinity_.find(hash_of(name), ticket.conversation);
  const Backend* best = nullptr;
  const Backend* home = nullptr;
  for (const Backend& backend : route.backends) {
    const Load& load = loads_.at(backend.id);
    if (!ticket.model().suits(backend) || (!backend.low_memory_node.empty() && load.requests.in_flight() > 0) ||
        now < load.ejected_until)
      continue;
    if (best == nullptr || order(backend) < order(*best)) best = &backend;
    if (load.hash == earlier) home = &backend;
  }
  if (best == nullptr) return nullptr;
  const bool stays =
      home != nullptr && health(*home) == health(*best) && !is_overloaded(in_flight(*home), in_flight(*best));
  const Backend* chosen = stays ? home : best;
  const bool is_at_limit = key.max_concurrent > 0 && key_loads_[key.name].in_flight >= key.max_concurrent;
  if (is_at_limit || must_wait(*chosen)) {
    ticket.held = true;
    ticket.reason = is_at_limit ? fmt::format("the key {} is at its limit of {} at once", key.name,
                                              count_of(key.max_concurrent, "request"))
                                : fmt::format("the prompts of the key {} take turns with those of others", key.name);
    return nullptr;
  }
  ticket.moved = earlier && chosen != home && route.backends.size() > 1;
  if (!stays) loads_.at(chosen->id).turn = ++turns_;
  return chosen;
}

std::optional<Refusal> Dispatcher::dispatch(Ticket& ticket, Time now) {
  const bool was_held = ticket.held;
  leave(ticket, now);
  if (was_held) {
    ticket.arrived = now;
    ticket.low_memory_since = ticket.unreachable_since = std::nullopt;
  }
  if (std::optional<Refusal> refusal = resolve(ticket)) return refusal;
  const std::string& name = ticket.model().route;
  const Route& route = routes_->routes.at(name);
  Queue& queue = queues_[name];
  queue.last_request = now;
  queue.keys.note(ticket.key->name, now);
  // Backends that take long to fail would otherwise be tried in turn for ever.
  if (std::exchange(ticket.has_just_failed, false) && now - *ticket.unreachable_since >= kUnreachableTimeout) {
    if (std::optional<Refusal> refusal = keep_waiting(ticket, route, now)) return refusal;
  }
  if (const Backend* backend = choose(ticket, route, queue, now)) {
    ticket.backend = {routes_, backend};
    ticket.number = ++turns_;
    Load& load = loads_.at(backend->id);
    load.requests.add(ticket.number, ticket.key->name, ticket.bytes, ticket.streams);
    affinity_.remember(hash_of(name), ticket.conversation, load.hash);
    ++queue.in_flight;
    ++key_loads_[ticket.key->name].in_flight;
    return std::nullopt;
  }
  if (std::optional<Refusal> refusal = ticket.held ? hold(ticket, queue, !was_held) : keep_waiting(ticket, route, now))
    return refusal;
  if (!ticket.held && queue.arrivals.size() - queue.held >= kMaxQueueLength)
    return Refusal{429, "queue_full",
                   fmt::format("{}, and {} requests wait for it; try again later", ticket.reason, kMaxQueueLength), 10};
  queue.arrivals.insert(ticket.arrived);
  ticket.queued = true;
  return std::nullopt;
}

std::optional<Refusal> Dispatcher::hold(Ticket& ticket, Queue& queue, bool is_new) {
  KeyLoad& load = key_loads_[ticket.key->name];
  if (is_new && (load.held >= kMaxHeldRequests || load.held_bytes >= kMaxHeldBytes)) {
    ticket.held = false;
    return Refusal{429, "queue_full",
                   fmt::format("{}, and {} of its requests wait already; send fewer at once", ticket.reason, load.held),
                   10};
  }
  ++queue.held;
  ++load.held;
  load.held_bytes += ticket.bytes;
  return std::nullopt;
}

void Dispatcher::note_output(const Ticket& ticket) {
  loads_.at(ticket.backend->id).requests.note_output(ticket.number);
}

void Dispatcher::note_reply_id(const Ticket& ticket, std::string_view id) {
  affinity_.remember(hash_of(ticket.model().route), Conversation::named(id), loads_.at(ticket.backend->id).hash);
}

std::optional<Refusal> Dispatcher::keep_waiting(Ticket& ticket, Route route, Time now) {
  if (std::erase_if(route.backends, [&](const Backend& it) { return !ticket.model().suits(it); }) > 0) {
    route.state = ticket.model().state(route);
    route.reason =
        fmt::format("{} serves another model{}", ticket.model().route,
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
  Queue& queue = queues_.at(ticket.model().route);
  queue.last_request = now;
  if (std::exchange(ticket.queued, false)) {
    if (std::exchange(ticket.held, false)) {
      KeyLoad& load = key_loads_.at(ticket.key->name);
      --queue.held;
      --load.held;
      load.held_bytes -= ticket.bytes;
    }
    queue.arrivals.erase(queue.arrivals.find(ticket.arrived));
    return false;
  }
  --queue.in_flight;
  const auto load = loads_.find(std::exchange(ticket.backend, nullptr)->id);
  --key_loads_.at(ticket.key->name).in_flight;
  load->second.requests.remove(ticket.number, ticket.streams);
  if (load->second.requests.in_flight() > 0 || load->second.routed) return false;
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
    if (load.requests.in_flight() > 0) usage.requests[load.attempt] += load.requests.in_flight();
  }
  return usage;
}

}  // namespace sparkd::core
