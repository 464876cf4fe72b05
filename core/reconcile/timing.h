#pragma once

#include <vector>

#include "core/model/cluster.h"

// How long a start takes. Pure; any thread.
namespace sparkd::core {

// Notes the time for each stage that an attempt has newly reached, and for a new incident. A start that has ended
// gets its ledger.
void stamp_stages(const Cluster& cluster, v1::Workload& workload, int64_t unix_ms);

// The seconds spent `preparing` and `starting`, as far as the attempt has come. None once it is told to stop.
std::vector<v1::Amount> startup_times(const v1::Attempt& attempt, int64_t unix_ms);

}  // namespace sparkd::core
