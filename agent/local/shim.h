#pragma once

#include <string>
#include <vector>

namespace sparkd::agent {

// The name under which sparkd's own program is the shim.
inline constexpr const char* kShimName = "rank-shim";
// In the shim's working folder: the rank's exit status, written once no process of the rank is left.
inline constexpr const char* kExitFile = "exit";
inline constexpr const char* kDrawnFile = "drawn";  // Made whenever the output's last line grows without ending.

// The parent of a local rank, as a container's init is: it keeps the log, adopts every orphan, and ends them all when
// the script ends or it gets SIGTERM. `arguments` are the script, its working folder, and the user to run it as, if
// another. It starts once a byte arrives on its input, so that it never runs unknown to the agent.
int run_shim(const std::vector<std::string>& arguments);

}  // namespace sparkd::agent
