#pragma once

#include <string>

#include "cli/arguments.h"
#include "platform/result.h"

// Asking the user.
namespace sparkd::cli {

bool has_terminal();
// At a terminal. The default is no.
bool confirm(const std::string& question);
// At a terminal, one line that is not shown. Otherwise all of standard input, without a last line ending.
Result<std::string> read_hidden(const std::string& prompt);

// Before `what` is deleted that the user did not name, or that is still needed. It passes with --yes, and fails as bad
// input where the user declines or cannot be asked.
Result<> ask_to_delete(const Arguments& arguments, const std::string& what);

}  // namespace sparkd::cli
