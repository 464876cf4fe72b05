#pragma once

#include <vector>

#include "core/reconcile/cluster.h"
#include "core/text.h"

namespace sparkd::core {

// By name, orphans included, with secrets masked. The models' names are left to the caller, who has the revisions.
std::vector<v1::WorkloadStatus> workload_statuses(const Cluster& cluster, int64_t unix_ms);

Strings all_phases();

// Whether the rank is on its way out, with nothing known to hold that up.
bool is_awaited(const v1::RankStatus& rank);

}  // namespace sparkd::core
