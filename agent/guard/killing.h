#pragma once

#include <sys/types.h>

// Nothing here allocates memory.
namespace sparkd::agent {

// Sends the signal to all that descends from `root`, but not to `root` itself. For one thread alone.
void signal_descendants_of(pid_t root, int signal);

}  // namespace sparkd::agent
