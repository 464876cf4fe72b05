#pragma once

#include <sys/types.h>

#include <cstdint>

namespace sparkd::agent {

// Signals every descendant of `root`, but not `root` itself. Unless `mark` is 0, that includes each process which has
// it as its limit of file locks. It allocates no memory, and only one thread may call it.
void signal_descendants_of(pid_t root, int signal, uint32_t mark);

}  // namespace sparkd::agent
