#pragma once

#include "cli/install/roles.h"
#include "cli/verb.h"

// The client's verbs.
namespace sparkd::cli {

Verb run_verb();
Verb plan_verb();
Verb apply_verb();
Verb chat_verb();
Verb gateway_verb();
Verb alias_verb();
Verb key_verb();
Verb status_verb();
Verb top_verb();
Verb page_verb();
Verb logs_verb();
Verb events_verb();
Verb why_verb();
Verb node_verb();
Verb webhook_verb();
Verb stop_verb();
Verb remove_verb();
Verb start_verb();
Verb restart_verb();
Verb recipe_verb();
Verb registry_verb();
Verb tuned_verb();
Verb token_verb();
Verb doctor_verb();
Verb fabric_verb();
Verb fabric_test_verb();
Verb job_verb();
Verb bench_verb();
Verb compare_verb();
Verb tune_verb();
// Those that `bench` and `tune` share.
std::vector<Verb> experiment_verbs();
Verb shutdown_verb();
Verb exec_verb();
Verb shell_verb();
Verb history_verb();
Verb rollback_verb();
Verb export_verb();
Verb secret_verb();
Verb config_verb();
Verb pull_verb();
Verb model_verb();
Verb image_verb();
Verb dial_stdio_verb();
Verb completion_verb();

Verb init_verb(const Roles& roles);
Verb join_verb(const Roles& roles);
Verb backup_verb(const Roles& roles);
Verb restore_verb(const Roles& roles);

using AllVerbs = std::vector<Verb> (*)();
// These three describe the others.
Verb parse_verb(AllVerbs all);
Verb complete_verb(AllVerbs all);
Verb manual_verb(AllVerbs all);

}  // namespace sparkd::cli
