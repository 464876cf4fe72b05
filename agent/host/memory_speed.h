#pragma once

namespace sparkd::agent {

// Returns the bytes a second at which all cores together read memory. It takes 512 MiB for about half a second, and
// blocks; any thread.
double measure_memory_speed();

}  // namespace sparkd::agent
