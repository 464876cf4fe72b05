#pragma once

#include "cli/sources/bundle.h"

// Asks before a recipe or a mod from an untrusted source is run. Main thread only.
namespace sparkd::cli {

// If any source is untrusted, shows all that would run and asks. Fails if there is no terminal to ask at. `trust` is
// --trust, which skips the question.
Result<> confirm_untrusted(const LoadedBundle& loaded, bool trust);

}  // namespace sparkd::cli
