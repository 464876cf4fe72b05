#pragma once

#include <memory>
#include <optional>
#include <set>

#include "core/gateway/api.h"
#include "core/gateway/conversation.h"
#include "core/gateway/fairness.h"
#include "core/gateway/routes.h"
#include "core/model/usage.h"

namespace sparkd::core {

// The gateway's load balancer. Decides where each request goes, whether it waits, and when it has waited too long.
// Pure; one thread at a time.
class Dispatcher {
 public:
  using Time = std::chrono::milliseconds;          // Any monotonic clock will do.
  static constexpr size_t kMaxQueueLength = 1024;  // The limit for one deployment that cannot answer.
  // What one key may have held. Each is a quarter of the gateway's own limit, so that other keys still get in.
  static constexpr size_t kMaxHeldRequests = 2048;
  static constexpr size_t kMaxHeldBytes = size_t{96} << 20U;
  static constexpr std::chrono::seconds kLowMemoryTimeout{5};
  // How long a request waits for a ready engine that cannot be reached.
  static constexpr std::chrono::seconds kUnreachableTimeout{15};
  static constexpr std::chrono::seconds kEjectionTime{1};

  // One request's place: in a queue, at a backend, or neither.
  struct Ticket {
    std::string name;
    Time arrived{};
    std::shared_ptr<const Key> key = std::make_shared<const Key>();
    Conversation conversation;
    size_t bytes = 0;
    bool streams = false;

    std::shared_ptr<const NamedModels::value_type> named;  // Unset if the name is unknown.
    std::shared_ptr<const Backend> backend;
    uint64_t number = 0;  // Of its dispatch to the backend.
    bool queued = false;
    // It is queued only behind its own key's requests. Those make progress, so this wait has no timeout.
    bool held = false;
    bool moved = false;  // Its conversation was at another backend.
    std::string reason;  // The reason why the request waits, or last did.
    std::optional<Time> low_memory_since;
    std::optional<Time> unreachable_since;
    bool has_just_failed = false;

    const NamedModel& model() const { return named->second; }
  };

  // Returns false if the routes are unchanged.
  bool set_routes(Routes routes);
  const std::shared_ptr<const Routes>& routes() const { return routes_; }
  // Takes the number of requests that each replica is working on, by its own metrics.
  void set_running(const std::map<std::string, uint32_t>& running);

  // Gives the ticket a backend or a place in a queue, or refuses it. Call this again while the ticket is queued.
  std::optional<Refusal> dispatch(Ticket& ticket, Time now);
  // Notes that the engine has read the ticket's prompt.
  void note_output(const Ticket& ticket);
  // Notes that later requests may name the ticket's reply as the one that they follow.
  void note_reply_id(const Ticket& ticket, std::string_view id);
  // Takes the ticket's backend out of rotation for a moment, because it has not answered.
  void eject(Ticket& ticket, const std::string& error, Time now);
  // Gives up the ticket's place. Returns true if that was the last request of a backend that is no longer routed to.
  bool leave(Ticket& ticket, Time now);

  Usage usage(Time now) const;

 private:
  struct Load {
    std::string attempt;
    std::string replica;
    uint64_t hash = 0;
    EngineQueue requests;
    uint64_t turn = 0;
    bool routed = true;
    Time ejected_until{};
    std::string error;
  };
  struct Queue {
    uint32_t in_flight = 0;
    uint32_t held = 0;
    std::multiset<Time> arrivals;
    Time last_request{};
    RecentKeys keys;
  };

  struct KeyLoad {
    uint32_t in_flight = 0;
    size_t held = 0;
    size_t held_bytes = 0;
  };

  std::optional<Refusal> hold(Ticket& ticket, Queue& queue, bool is_new);
  std::optional<Refusal> resolve(Ticket& ticket) const;
  const Backend* choose(Ticket& ticket, const Route& route, const Queue& queue, Time now);
  std::optional<Refusal> keep_waiting(Ticket& ticket, Route route, Time now);

  std::shared_ptr<const Routes> routes_ = std::make_shared<const Routes>();
  std::map<std::string, Load> loads_;          // Keyed by backend id.
  std::map<std::string, Queue> queues_;        // Keyed by route name, as the next one is.
  std::map<std::string, int> top_priorities_;  // The highest among the keys that may use the route.
  std::map<std::string, KeyLoad> key_loads_;   // Keyed by key name.
  Affinity affinity_;
  uint64_t turns_ = 0;
};

}  // namespace sparkd::core
