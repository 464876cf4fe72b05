#pragma once

#include <string>

#include "platform/fd.h"

// Reaches a controller on another machine as Docker does: ssh runs `sparkd dial-stdio` there. Main thread only.
namespace sparkd::cli {

// Returns a socket whose other end is the controller's. `address` is ssh://[USER@]HOST[:PORT].
Result<platform::Fd> dial_over_ssh(const std::string& address);

// Joins standard input and output to the socket, until either side closes.
Result<> serve_stdio(const std::string& socket);

// Whether the text is [USER@]HOST, in a form that ssh cannot take for an option or pass to a shell.
bool is_ssh_destination(const std::string& text);

}  // namespace sparkd::cli
