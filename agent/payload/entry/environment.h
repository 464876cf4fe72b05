#pragma once

#include "agent/payload/entry/system.h"

// Builds the rank's environment in this process, from which every step and the engine inherit it. One thread.
namespace entry {

// Exports the variables among the fields, in order. An expanded value has $NAME, ${NAME}, ${NAME-DEFAULT} and
// ${NAME:-DEFAULT} filled in, and nothing in it is run.
void export_variables(const Strings& fields);

// Returns false, and says so, if the Hub's token would go to an endpoint that $SPARKD_HUBS does not list.
bool check_hub_endpoint();
// With this argument, the program only runs check_hub_endpoint(). The prelude's shell calls it after each line.
inline constexpr const char* kCheckHubVerb = "check-hub";
// Takes the Hub's token out of the environment unless check_hub_endpoint() passes.
void guard_hub_token();

}  // namespace entry
