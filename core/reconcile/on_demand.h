#pragma once

#include <functional>

#include "core/reconcile/intent.h"

// Loading for a request, making room, and unloading what is idle.
namespace sparkd::core {

// What the gateway must know of that, by workload.
struct Holds {
  std::set<std::string> paused;  // These take no new requests, so that they become idle and can make way.
  std::map<std::string, Error> refused;
};

struct Turn {
  std::vector<Change> changes;  // To be stored in this order. Another turn may follow from them.
  Holds holds;
};

// A start of the workload, as it would be in the given cluster.
using Start = std::function<Result<Intent>(const Cluster&)>;

// Whether a request would start it.
bool may_wake(const Cluster& cluster, const v1::Workload& workload);

Turn next_turn(const Cluster& cluster, const std::function<Start(const std::string&)>& start_of);

struct Clearance {
  Intent intent;
  std::vector<Change> evictions;
};
// For a start that the user has asked for: idle deployments that load on demand make way, if it needs their room.
Result<Clearance> start_with_room(const Cluster& cluster, const std::string& name, const Start& start);

// Stores a revision for a request to start.
Result<Intent> store_asleep(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                            AttemptInputs inputs);

}  // namespace sparkd::core
