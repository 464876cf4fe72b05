#pragma once

#include <memory>

#include "agent/runtime/docker/api.h"
#include "agent/runtime/executor.h"

// Runs a user's command in a container. Any thread but the loop may call these.
namespace sparkd::agent {

// Checks a PID from Docker, which may number processes in another namespace than ours.
bool is_in_container(pid_t pid, const std::string& container_id);

// `container` is the container's path in the API.
Result<std::unique_ptr<ExecSession>> exec_in_container(DockerApi& docker, const std::string& container,
                                                       const ExecRequest& request);

}  // namespace sparkd::agent
