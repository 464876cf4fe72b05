#pragma once

#include <memory>

#include "agent/host/owner.h"
#include "agent/rank/executor.h"

namespace sparkd::agent {

// Runs each rank as the owner, under a shim that outlives the agent.
std::unique_ptr<Executor> make_local_executor(Owner owner);

}  // namespace sparkd::agent
