#pragma once

#include <vector>

#include "core/model/cluster.h"
#include "core/text/text.h"

// What `sparkd status` shows of a workload: its phase, its ranks and the reason. Pure; any thread.
namespace sparkd::core {

v1::WorkloadStatus workload_status(const Cluster& cluster, const v1::Workload& workload, int64_t unix_ms);

// The deployments by name, with orphans, and with secrets masked. The models' names are left to the caller, who
// has the revisions.
std::vector<v1::WorkloadStatus> workload_statuses(const Cluster& cluster, int64_t unix_ms);

// Whether the rank is on its way out, with nothing known to hold that up.
bool is_awaited(const v1::RankStatus& rank);

}  // namespace sparkd::core
