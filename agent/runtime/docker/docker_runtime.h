#pragma once

#include "agent/host/owner.h"
#include "agent/runtime/runtime.h"

namespace sparkd::agent {

// Makes the runtime for the Docker daemon at `host`, which is written as in $DOCKER_HOST. Any thread may use the
// result. It changes no container that lacks the node's id as its label. New compile caches are made under `caches`.
std::unique_ptr<ContainerRuntime> make_docker_runtime(std::string host, std::string node_id, Owner owner, Path caches);

}  // namespace sparkd::agent
