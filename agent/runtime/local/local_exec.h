#pragma once

#include <memory>

#include "agent/runtime/executor.h"
#include "platform/process.h"

namespace sparkd::agent {

// Starts `process` on pipes or on a terminal, and hangs it up when `shim` exits. Any thread but the loop may call it.
Result<std::unique_ptr<ExecSession>> exec_beside(platform::Fd shim, const std::string& cgroup, platform::Spawn process,
                                                 const std::optional<v1::TerminalSize>& terminal);

}  // namespace sparkd::agent
