#pragma once

#include <string>

#include "core/text/text.h"
#include "platform/files.h"
#include "sparkd/v1/model.pb.h"

// Turns a rank's question into what its sandbox runs. Any thread but the loop.
namespace sparkd::agent {

// Reported like a need, if the engine's program is a script that shows no sign of having flags to list.
inline constexpr const char* kHelpNeed = "help";

// Returns the shell text that reports each unmet need. It takes no longer than starting Python.
std::string script_for_needs(const v1::RankSpec& spec);

Result<> write_script_for_flags(const Path& control_dir);
// Returns the command that prints the engine's flags, and exits with 0 only if it has found them.
core::Strings command_for_flags(const v1::RankSpec& spec);

}  // namespace sparkd::agent
