#pragma once

#include "agent/rpc/controller_client.h"
#include "agent/runtime/executor.h"

namespace sparkd::agent {

// Runs the call's command in the rank, with the user's input, and replies with its output and then its status. It
// blocks the call's thread.
Result<> serve_exec(Executor& executor, const RankInstance& instance, const v1::Call& call,
                    ControllerClient& controller, const ControllerClient::Reply& reply, const std::stop_token& stop);

}  // namespace sparkd::agent
