#pragma once

#include "agent/rank/executor.h"
#include "agent/uplink/uplink.h"

namespace sparkd::agent {

// Runs the call's command in the rank, with the user's input, and replies with its output and then its status.
Result<> serve_exec(Executor& executor, const Site& site, const v1::Call& call, Uplink& uplink,
                    const Uplink::Reply& reply, const std::stop_token& stop);

}  // namespace sparkd::agent
