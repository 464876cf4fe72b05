#pragma once

#include <sys/types.h>

namespace sparkd::agent {

// Signals every descendant of `root`, but not `root` itself. It allocates no memory, and only one thread may call it.
void signal_descendants_of(pid_t root, int signal);

}  // namespace sparkd::agent
