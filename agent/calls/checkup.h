#pragma once

#include "agent/host/owner.h"
#include "agent/runtime/runtime.h"
#include "sparkd/v1/checkup.pb.h"

// Collects what `doctor` needs to know of a node. All files but the model cache are read under `root`. These block, and
// any thread may call them.
namespace sparkd::agent {

// With `has_ranks`, root's files in the cache do not count, since they are handed back when the ranks end.
v1::Checkup inspect_host(const Path& root, const v1::Inventory& inventory, const Owner& owner, bool has_ranks);

// These add what competes with sparkd: earlyoom, other launchers that start at boot, and their containers.
void add_conflicts(const Path& root, const Owner& owner, v1::Checkup& checkup);
void add_conflicting_containers(ContainerRuntime& containers, v1::Checkup& checkup);

}  // namespace sparkd::agent
