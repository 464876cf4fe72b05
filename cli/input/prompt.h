#pragma once

#include <string>

#include "platform/result.h"

// Asks the user questions. Main thread only.
namespace sparkd::cli {

bool has_terminal();
// Asks for yes or no at a terminal. The default is no.
bool confirm(const std::string& question);
// Reads one line without showing it. With no terminal, reads all of standard input and drops the last line ending.
Result<std::string> read_hidden(const std::string& prompt);

// Asks before deleting `what`, which the user did not name or which is still needed. Passes with --yes, and fails as
// bad input if the user declines or cannot be asked.
Result<> ask_to_delete(const std::string& what, bool yes, bool json);

}  // namespace sparkd::cli
