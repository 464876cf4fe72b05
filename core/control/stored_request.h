#pragma once

#include "core/control/decision.h"

namespace sparkd::core {

// The request that would make the deployment as the user last asked for it, with the settings and the number of
// replicas that it has now. Pure; any thread.
Result<v1::DeployRequest> stored_request(const Cluster& cluster, Sources& sources, const std::string& name);

}  // namespace sparkd::core
