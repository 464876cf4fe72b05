#pragma once

#include <memory>
#include <optional>
#include <set>

#include "core/gateway/api.h"
#include "core/gateway/routes.h"
#include "core/model/usage.h"

namespace sparkd::core {

// The gateway's load balancer. Decides where each request goes, whether it waits, and when it has waited too long.
// Pure; one thread at a time.
class Dispatcher {
 public:
  using Time = std::chrono::milliseconds;          // Any monotonic clock will do.
  static constexpr size_t kMaxQueueLength = 1024;  // The limit for one deployment.
  static constexpr std::chrono::seconds kLowMemoryTimeout{5};
  // How long a request waits for a ready engine that cannot be reached.
  static constexpr std::chrono::seconds kUnreachableTimeout{15};
  static constexpr std::chrono::seconds kEjectionTime{1};

  // One request's place: in a queue, at a backend, or neither.
  struct Ticket {
    std::string name;
    Time arrived{};
    std::shared_ptr<const NamedModel> model;  // Unset if the name is unknown.
    std::shared_ptr<const Backend> backend;
    bool queued = false;
    std::string reason;  // The reason why the request waits.
    std::optional<Time> low_memory_since;
    std::optional<Time> unreachable_since;
    bool has_just_failed = false;
  };

  // Returns false if the routes are unchanged.
  bool set_routes(Routes routes);
  const std::shared_ptr<const Routes>& routes() const { return routes_; }

  // Gives the ticket a backend or a place in a queue, or refuses it. Call this again while the ticket is queued.
  std::optional<Refusal> dispatch(Ticket& ticket, Time now);
  // Takes the ticket's backend out of rotation for a moment, because it has not answered.
  void eject(Ticket& ticket, const std::string& error, Time now);
  // Gives up the ticket's place. Returns true if that was the last request of a backend that is no longer routed to.
  bool leave(Ticket& ticket, Time now);

  Usage usage(Time now) const;

 private:
  struct Load {
    std::string attempt;
    uint32_t in_flight = 0;
    uint64_t turn = 0;
    bool routed = true;
    Time ejected_until{};
    std::string error;
  };
  struct Queue {
    uint32_t in_flight = 0;
    std::multiset<Time> arrivals;
    Time last_request{};
  };

  const Backend* choose(const NamedModel& model, const Route& route, Time now);
  std::optional<Refusal> keep_waiting(Ticket& ticket, Route route, Time now);

  std::shared_ptr<const Routes> routes_ = std::make_shared<const Routes>();
  std::map<std::string, Load> loads_;    // Keyed by backend id.
  std::map<std::string, Queue> queues_;  // Keyed by route name.
  uint64_t turns_ = 0;
};

}  // namespace sparkd::core
