#pragma once

#include <sys/types.h>

#include <string>

#include "platform/files.h"

// The unified cgroup hierarchy. A cgroup's name is its path from the root, such as /system.slice/docker-ID.scope. Any
// thread.
namespace sparkd::platform {

// Returns a path to the root that this process's children can use too. If none is mounted, a private mount is made.
const Result<Path>& cgroup_root();

// Returns "" if the process has ended.
std::string cgroup_of(pid_t process);

// Moves the process and its descendants into the cgroup, which is made if it is missing.
Result<> move_to_cgroup(pid_t root, const std::string& cgroup);

}  // namespace sparkd::platform
