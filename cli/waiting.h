#pragma once

#include <string>

#include "cli/connection/client.h"
#include "cli/verb.h"

// Seeing an intent through. Waiting outlasts a restart of the controller, and Ctrl-C only detaches.
namespace sparkd::cli {

inline Parameter detach_flag() {
  return {"--detach,-d", "", "Return once the request is stored"};
}

// Shows the start's progress until a completion has come back, unless --detach was given, and prints the outcome.
Result<> see_start_through(const Client& client, const std::string& name, const v1::IntentReply& intent,
                           const Arguments& arguments);

// Waits for the deployments' ranks to end. Returns a warning for each that cannot be reached now.
Result<core::Strings> await_end(const Client& client, const core::Strings& names);

}  // namespace sparkd::cli
