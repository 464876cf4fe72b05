#pragma once

#include <functional>
#include <string>

#include "core/text/text.h"
#include "platform/http_server.h"
#include "platform/process.h"
#include "sparkd/v1/console.pb.h"

// The console acts by running the very command that it shows, as a client in a process of its own. Any thread.
namespace sparkd::daemon {

struct ConsoleCommand {
  core::Strings words;  // What follows `sparkd`.
  std::string input;
};

// Reads {"words": […], "input": "…"}. Verbs that the console has no use for are refused.
Result<ConsoleCommand> parse_command(const std::string& body);

// Describes the command's process. It gets the session's home folder, and none of the controller's variables but those
// for finding programs and reaching the internet.
platform::Spawn process_for(const ConsoleCommand& command, const v1::ConsoleSession& session, const Path& home,
                            const Path& socket, const core::Strings& environment);

// Sends the process's standard output as it comes, then the byte 0x1E, then {"status": N, "errors": "…"}. The process
// is ended once the client has gone, or `allowed` returns false.
void relay_process(platform::Spawn process, const std::string& input, const platform::WebStream& stream,
                   const std::function<bool()>& allowed);

}  // namespace sparkd::daemon
