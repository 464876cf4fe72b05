#pragma once

#include <string>
#include <string_view>

#include "core/shell/scan.h"

// Mends or refuses the slips that people make in long commands. Pure; any thread.
namespace sparkd::core {

// Mends the slips whose meaning is plain: blanks or a comment after a backslash, blank lines and comments among
// continued flags, a backslash with nothing to continue, and one whose line YAML has joined to the next. Every line
// keeps its number.
std::string repair_continuations(std::string_view command);

// Refuses the slips that bash would run wrongly: a line of flags whose backslash is missing, and typographic quotes,
// dashes and spaces.
Result<> check_statements(std::string_view command, const Script& script);

}  // namespace sparkd::core
