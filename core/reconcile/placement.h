#pragma once

#include <string>

#include "core/reconcile/cluster.h"
#include "core/text.h"
#include "platform/result.h"

namespace sparkd::core {

// A new group for the launch: its nodes, its master port, and an attempt that holds the plan but no id yet.
Result<v1::Group> place_group(const Cluster& cluster, const std::string& workload, const v1::Launch& launch);

// The plan for another attempt of a group, from what its nodes report now.
Result<v1::Plan> plan_group(const Cluster& cluster, const std::string& workload, const v1::Launch& launch,
                            const v1::Group& group);

}  // namespace sparkd::core
