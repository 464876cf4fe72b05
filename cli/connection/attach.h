#pragma once

#include "cli/connection/client.h"
#include "core/text/text.h"

// Connects this terminal to a command that runs inside a rank. Main thread only.
namespace sparkd::cli {

// Blocks SIGWINCH, which attach() reads itself. Call this before any thread starts.
void block_resize_signal();

// Runs the command in the rank, joined to our own input and output, and on a terminal where we have one. The command's
// exit status becomes this program's.
Result<> attach(const Client& client, const std::string& name, uint32_t rank, const core::Strings& command,
                bool no_terminal);

}  // namespace sparkd::cli
