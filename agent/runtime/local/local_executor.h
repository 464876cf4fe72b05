#pragma once

#include <memory>

#include "agent/host/owner.h"
#include "agent/runtime/executor.h"

namespace sparkd::agent {

// Makes the executor that runs each rank as the owner, under a shim that outlives the agent. Any thread may use the
// result.
std::unique_ptr<Executor> make_local_executor(Owner owner);

}  // namespace sparkd::agent
