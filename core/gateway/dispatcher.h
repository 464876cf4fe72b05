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
  using Time = std::chrono::milliseconds;        // On any monotonic clock.
  static constexpr size_t kLongestQueue = 1024;  // Of one deployment.
  static constexpr std::chrono::seconds kPatienceForMemory{5};
  static constexpr std::chrono::seconds kPatienceForAnEngine{15};  // That is said to be ready, and cannot be reached.
  static constexpr std::chrono::seconds kShunned{1};

  // One request's place: in a queue, at a backend, or neither.
  struct Claim {
    std::string name;
    Time arrived{};
    std::shared_ptr<const NamedModel> model;  // Unset for a name that is not known.
    std::shared_ptr<const Backend> backend;
    bool queued = false;
    std::string reason;  // Why it waits.
    std::optional<Time> crowded_since;
    std::optional<Time> unreachable_since;
    bool has_just_failed = false;
  };

  // False if they are as before.
  bool set_routes(Routes routes);
  const std::shared_ptr<const Routes>& routes() const { return routes_; }

  // Gives the claim a backend or a place in a queue, or refuses it. Call it again while the claim is queued.
  std::optional<Refusal> admit(Claim& claim, Time now);
  // Its backend has not answered, and is passed over for a moment.
  void shun(Claim& claim, const std::string& trouble, Time now);
  // True if its backend is no longer routed to, and now has no request left.
  bool leave(Claim& claim, Time now);

  Usage usage(Time now) const;

 private:
  struct Load {
    std::string attempt;
    uint32_t in_flight = 0;
    uint64_t turn = 0;
    bool routed = true;
    Time shunned_until{};
    std::string trouble;
  };
  struct Queue {
    uint32_t in_flight = 0;
    std::multiset<Time> arrivals;
    Time last_request{};
  };

  const Backend* choose(const NamedModel& model, const Route& route, Time now);
  std::optional<Refusal> keep_waiting(Claim& claim, Route route, Time now);

  std::shared_ptr<const Routes> routes_ = std::make_shared<const Routes>();
  std::map<std::string, Load> loads_;    // By backend.
  std::map<std::string, Queue> queues_;  // By route.
  uint64_t turns_ = 0;
};

}  // namespace sparkd::core
