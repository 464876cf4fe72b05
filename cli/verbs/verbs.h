#pragma once

#include "cli/verb.h"

// The client's verbs.
namespace sparkd::cli {

Verb run_verb();
Verb plan_verb();
Verb status_verb();
Verb top_verb();
Verb page_verb();
Verb logs_verb();
Verb events_verb();
Verb stop_verb();
Verb remove_verb();
Verb start_verb();
Verb restart_verb();
Verb recipe_verb();
Verb registry_verb();
Verb tuned_verb();
Verb token_verb();
Verb doctor_verb();
Verb shutdown_verb();

}  // namespace sparkd::cli
