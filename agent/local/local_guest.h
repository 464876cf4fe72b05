#pragma once

#include <memory>

#include "agent/rank/guest.h"
#include "platform/process.h"

namespace sparkd::agent {

// Starts `process` on pipes or on a terminal. It is hung up when `shim` exits.
Result<std::unique_ptr<Guest>> admit_beside(platform::Fd shim, const std::string& cgroup, platform::Spawn process,
                                            const std::optional<v1::TerminalSize>& terminal);

}  // namespace sparkd::agent
