#pragma once

#include <sys/types.h>

#include "agent/payload/entry/system.h"

// Reads the stacks of a CPython process, 3.10 to 3.14, from its memory. The process is neither stopped nor signalled,
// and runs no code for this, so it may be frozen or hold its interpreter's lock. One thread.
namespace entry {

// Returns each thread's frames as "FILE:LINE in FUNCTION", with the main thread first and the innermost frame first.
// Returns nothing for any other process, and for one that may not be read.
std::vector<Strings> read_python_stacks(pid_t pid);

}  // namespace entry
