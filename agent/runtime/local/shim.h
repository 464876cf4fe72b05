#pragma once

#include <string>
#include <vector>

// The parent process of a local rank, which stands in for a container's init. It has one thread.
namespace sparkd::agent {

// The program acts as the shim when it is started under this name.
inline constexpr const char* kShimName = "rank-shim";
// The shim writes the rank's exit status to this file in its working folder, once no process of the rank is left.
inline constexpr const char* kExitFile = "exit";
// The shim makes this file whenever the output's last line grows without ending.
inline constexpr const char* kDrawnFile = "drawn";

// Keeps the rank's log, adopts every orphan, and ends them all when the entry program ends or on SIGTERM. `arguments`
// are that program, its working folder, and optionally the user to run it as. The shim starts once a byte arrives on
// its input, so that it never runs unknown to the agent.
int run_shim(const std::vector<std::string>& arguments);

}  // namespace sparkd::agent
