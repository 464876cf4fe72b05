#pragma once

#include "cli/sources/bundle.h"

// Asks before a recipe or a mod from an untrusted source is run. Main thread only.
namespace sparkd::cli {

// If any source is untrusted, shows all that would run and asks. Fails if there is no terminal to ask at. `trust` is
// --trust, which skips the question. `consent` is --consent, for the verb that has it.
Result<> confirm_untrusted(const LoadedBundle& loaded, bool trust, const std::optional<std::string>& consent = {});

// Asks likewise about other sources. `text` is what they would run.
Result<> confirm_source(const core::Strings& untrusted, const std::string& text);

}  // namespace sparkd::cli
