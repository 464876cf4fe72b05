#pragma once

#include <memory>
#include <string>

#include "agent/host/owner.h"
#include "agent/runtime/docker/api.h"
#include "agent/runtime/executor.h"

namespace sparkd::agent {

// Makes the executor that runs each rank in a container. Any thread may use the result.
std::unique_ptr<Executor> make_docker_executor(DockerApi& docker, std::string node_id, Owner owner, Path caches);

}  // namespace sparkd::agent
