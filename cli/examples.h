#pragma once

#include "cli/verb.h"

namespace sparkd::cli {

// With examples at the end of its help, and of its inner verbs'. One that only groups others shows the first of each of
// them.
Verb with_examples(Verb verb);

}  // namespace sparkd::cli
