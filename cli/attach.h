#pragma once

#include "cli/connection/client.h"
#include "core/text/text.h"

namespace sparkd::cli {

// Keeps the signals that attach() reads from every thread. Call it before any starts.
void hold_resize_signal();

// Runs the command in the rank, joined to our own input and output, and on a terminal where we have one. Its status
// becomes this program's.
Result<> attach(const Client& client, const std::string& name, uint32_t rank, const core::Strings& command,
                bool no_terminal);

}  // namespace sparkd::cli
