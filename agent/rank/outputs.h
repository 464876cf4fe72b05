#pragma once

#include "agent/rank/executor.h"
#include "agent/uplink/uplink.h"

namespace sparkd::agent {

// What a job's rank has left in its folder, as a tar archive; nothing if that is empty. The rank must have ended.
Result<> send_outputs(const Site& site, const Uplink::Reply& reply);

}  // namespace sparkd::agent
