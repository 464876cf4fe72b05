#pragma once

#include "cli/connection/client.h"
#include "cli/parser/verb.h"
#include "cli/sources/bundle.h"

// `image build` and `image bake`, and the build that `run` offers. Main thread only.
namespace sparkd::cli {

Verb image_build_verb();
Verb image_bake_verb();

// If the recipe's image must be built and no node has it, builds it: with `agreed`, or else after asking at a terminal.
Result<> offer_build(const Client& client, const LoadedBundle& recipe, bool agreed, bool trust, bool json);

}  // namespace sparkd::cli
