#pragma once

#include "core/model/cluster.h"

// What a failure does to a group: its diagnosis, its incident, and whether a restart follows. Pure; any thread.
namespace sparkd::core {

// Stops the group. `report` holds the rank's fault.
void record_failure(const Cluster& cluster, Change& change, v1::Group& group, int rank, const v1::RankReport& report);
// Does the same for a shortened start, and has a plain one follow. Returns false if the failure is not of such a start.
bool record_fast_start_failure(const Cluster& cluster, Change& change, v1::Group& group, int rank,
                               const v1::RankReport& report);
// Call this once another rank of a failed group has ended. Its report can change both the cause and the response.
void add_rank_failure(const Cluster& cluster, Change& change, v1::Group& group, int rank, const v1::RankReport& report);
// Tells whether the ranks of a failed group are to say where they stand before they are stopped.
bool wants_stacks(const v1::Workload& workload, const v1::Group& group);

}  // namespace sparkd::core
