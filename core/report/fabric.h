#pragma once

#include "core/model/host.h"
#include "core/report/json.h"

namespace sparkd::core {

// Returns `topology`, `nodes`, `cables` and `loose_ports`, for `sparkd fabric` and the console. Pure; any thread.
Json cabling_json(const Hosts& hosts);

}  // namespace sparkd::core
