#pragma once

#include <string>
#include <vector>

#include "core/fabric/network.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

inline constexpr uint32_t kFirstMasterPort = 29501;

// What each rank of one attempt runs. `hosts` are in rank order, one for each node of the launch.
Result<v1::Plan> plan_attempt(const std::string& workload, const v1::Launch& launch, const std::vector<Host>& hosts,
                              uint32_t master_port);

}  // namespace sparkd::core
