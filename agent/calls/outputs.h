#pragma once

#include "agent/rpc/controller_client.h"
#include "agent/runtime/executor.h"

namespace sparkd::agent {

// Sends the output folder of a job's ended rank as a tar archive, unless it is empty. It blocks the call's thread.
Result<> send_outputs(const RankInstance& instance, const ControllerClient::Reply& reply);

}  // namespace sparkd::agent
