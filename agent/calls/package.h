#pragma once

#include <stop_token>

#include "platform/files.h"

namespace sparkd::agent {

// Installs a Debian package of sparkd, for `sparkd upgrade`. That restarts this agent, so the installation runs as a
// unit of its own, and goes on after a stop. Blocks; any thread.
Result<> install_package(const std::string& content, const Path& state_folder, const std::stop_token& stop);

}  // namespace sparkd::agent
