#pragma once

#include <memory>
#include <string>

#include "agent/docker/api.h"
#include "agent/host/owner.h"
#include "agent/rank/executor.h"

namespace sparkd::agent {

// Touches no container that lacks the node's id as its label. Compile caches that the owner does not have already are
// kept under `caches`.
std::unique_ptr<Executor> make_docker_executor(DockerApi& docker, std::string node_id, Owner owner, Path caches);

}  // namespace sparkd::agent
