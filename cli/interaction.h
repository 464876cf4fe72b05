#pragma once

#include <string>

#include "platform/result.h"

// Asking the user.
namespace sparkd::cli {

bool has_terminal();
// At a terminal. The default is no.
bool confirm(const std::string& question);
// At a terminal, one line that is not shown. Otherwise all of standard input, without a last line ending.
Result<std::string> read_hidden(const std::string& prompt);

}  // namespace sparkd::cli
