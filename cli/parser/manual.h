#pragma once

#include "cli/parser/verb.h"

// The reference of all verbs and flags, generated from their declarations. Any thread.
namespace sparkd::cli {

std::string man_page(std::vector<Verb> verbs);
// The text of docs/reference/commands.md. It is the same for every user and every version number.
std::string markdown_reference(std::vector<Verb> verbs);

}  // namespace sparkd::cli
