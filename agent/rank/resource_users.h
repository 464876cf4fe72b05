#pragma once

#include <string>
#include <vector>

#include "agent/host/gpus.h"
#include "agent/runtime/runtime.h"

// Finds who holds the memory or the port that a rank needs. A process in a container goes by the container's name. Any
// thread but the loop may call these.
namespace sparkd::agent {

// Returns the three largest users, leaving out `ours` and their descendants.
std::vector<v1::MemoryHolder> find_memory_users(ContainerRuntime& containers, const std::vector<pid_t>& ours,
                                                const std::vector<GpuProcess>& on_gpu);
// Returns nothing if the port is another user's and the agent is not root.
std::string find_port_user(ContainerRuntime& containers, uint16_t port);

}  // namespace sparkd::agent
