#pragma once

#include "cli/sources/run_request.h"

namespace sparkd::cli {

// Where any source is untrusted, shows all that would run and asks. With no terminal to ask at, that is an error.
Result<> get_consent(const Gathered& gathered, bool trust);

}  // namespace sparkd::cli
