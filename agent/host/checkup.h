#pragma once

#include "agent/docker/api.h"
#include "agent/host/owner.h"
#include "sparkd/v1/checkup.pb.h"

// What `doctor` wants to know of a node. Files are read under `root`, but for the model cache.
namespace sparkd::agent {

// With `has_ranks`, files of root's in the cache do not count: they are handed back when the ranks end.
v1::Checkup look_over(const Path& root, const v1::Inventory& inventory, const Owner& owner, bool has_ranks);

// earlyoom, and what other launchers have set to start at boot.
void add_rivals(const Path& root, const Owner& owner, v1::Checkup& checkup);
void add_rival_containers(DockerApi& docker, v1::Checkup& checkup);

}  // namespace sparkd::agent
