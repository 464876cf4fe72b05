#pragma once

#include <functional>

#include "core/control/decision.h"

// Loading for a request, making room, and unloading what is idle. Pure; any thread.
namespace sparkd::core {

// What the gateway must know of a load that cannot begin yet, by workload.
struct Holds {
  std::set<std::string> paused;  // Workloads that take no new requests, so that they become idle and can make way.
  std::map<std::string, Error> refused;
};

struct Turn {
  std::vector<Change> changes;  // A load with its evictions, or else unloads. Another turn may follow.
  Holds holds;
};

// A start of the workload, as it would be in the given cluster.
using Start = std::function<Result<Intent>(const Cluster&)>;

// The cluster as it would be once the named workloads have ended.
Cluster without(Cluster cluster, const Strings& names);

// Has a start that was decided on such a cluster wait for the end of one of those workloads.
void follow_on(const v1::Workload& leaving, Change& start);

// Whether a request would start the workload.
bool may_wake(const Cluster& cluster, const v1::Workload& workload);

Turn next_turn(const Cluster& cluster, const std::function<Start(const std::string&)>& start_of);

// A start that the user has asked for. Idle deployments that load on demand make way, if it needs their room.
Result<Decision> start_with_room(const Cluster& cluster, const std::string& name, const Start& start);

// Stores a revision for a request to start.
Result<Intent> store_asleep(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                            AttemptInputs inputs, const v1::Outcome& pins = {});

}  // namespace sparkd::core
