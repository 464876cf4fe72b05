#pragma once

#include <string>
#include <vector>

#include "agent/docker/api.h"
#include "agent/telemetry/gpus.h"

// Who has what a rank needs. A process in a container goes by the container's name.
namespace sparkd::agent {

// The three largest, leaving out `ours` and their descendants.
std::vector<v1::MemoryHolder> find_memory_holders(DockerApi& docker, const std::vector<pid_t>& ours,
                                                  const std::vector<GpuProcess>& on_gpu);
// Empty where it is another user's, and we are not root.
std::string find_port_holder(DockerApi& docker, uint16_t port);

}  // namespace sparkd::agent
