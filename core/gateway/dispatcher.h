#pragma once

#include <memory>
#include <optional>
#include <set>

#include "core/gateway/api.h"
#include "core/gateway/routes.h"
#include "core/model/usage.h"

namespace sparkd::core {

// Decides where each request goes, whether it waits, and when it has waited enough.
class Dispatcher {
 public:
  using Time = std::chrono::milliseconds;          // On any monotonic clock.
  static constexpr size_t kMaxQueueLength = 1024;  // Of one deployment.
  static constexpr std::chrono::seconds kLowMemoryTimeout{5};
  static constexpr std::chrono::seconds kUnreachableTimeout{15};  // That is said to be ready, and cannot be reached.
  static constexpr std::chrono::seconds kEjectionTime{1};

  // One request's place: in a queue, at a backend, or neither.
  struct Ticket {
    std::string name;
    Time arrived{};
    std::shared_ptr<const NamedModel> model;  // Unset for a name that is not known.
    std::shared_ptr<const Backend> backend;
    bool queued = false;
    std::string reason;  // Why it waits.
    std::optional<Time> low_memory_since;
    std::optional<Time> unreachable_since;
    bool has_just_failed = false;
  };

  // False if they are as before.
  bool set_routes(Routes routes);
  const std::shared_ptr<const Routes>& routes() const { return routes_; }

  // Gives the claim a backend or a place in a queue, or refuses it. Call it again while the claim is queued.
  std::optional<Refusal> dispatch(Ticket& ticket, Time now);
  // Its backend has not answered, and is passed over for a moment.
  void eject(Ticket& ticket, const std::string& error, Time now);
  // True if its backend is no longer routed to, and now has no request left.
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
  std::map<std::string, Load> loads_;    // By backend.
  std::map<std::string, Queue> queues_;  // By route.
  uint64_t turns_ = 0;
};

}  // namespace sparkd::core
