#pragma once

#include "cli/parser/verb.h"

// The example command lines that the help and the manual show. Pure; any thread.
namespace sparkd::cli {

// Gives a top-level verb and its inner verbs their examples. A verb that only groups others gets the first of each.
void add_examples(Verb& verb);
// The end of a verb's help: its footer, then its examples.
std::string footer_with_examples(const Verb& verb);

}  // namespace sparkd::cli
