#pragma once

#include "cli/connection/find_controller.h"
#include "cli/output/bench_json.h"
#include "cli/output/change_json.h"
#include "cli/output/fabric_json.h"
#include "cli/output/gateway_json.h"
#include "cli/output/json.h"
#include "cli/output/maintenance_json.h"
#include "cli/output/terminal.h"
#include "cli/parser/verb.h"
#include "cli/verbs/roles.h"
#include "core/plan/resolve.h"

// The verbs, one function each, and what nearly all of them use. Every call makes new, unfilled options. Main thread
// only.
namespace sparkd::cli {

inline constexpr Options::Range kRevisions{1, 1'000'000'000};

// Ends a verb that reports: prints `message` if --json was given, and `text` otherwise.
template <typename Message>
Result<> print_result(const Message& message, bool json, std::string_view text) {
  json ? print_json(message) : print(text);
  return {};
}

// Ends a verb that was given --json, before it makes its text.
template <typename... Parts>
Result<> print_json_result(const Parts&... parts) {
  print_json(parts...);
  return {};
}

// Reports what `stop` or `rm` has ended, be it deployments, jobs or experiments.
void print_ended(const core::Strings& names, bool removed, const core::Strings& warnings, bool json);

// Runs a recipe's `post_commands` for `run` and `apply`: here, as the user, until one fails. `keep_output_clean` sends
// their output to standard error.
Result<> run_post_commands(const core::Resolved& resolved, const v1::WorkloadStatus& workload, bool keep_output_clean);

// Lists the verbs in the order of the help. Empty roles will do for a caller that only describes the verbs.
std::vector<Verb> all_verbs(const Roles& roles);

Verb run_verb();
Verb plan_verb();
Verb set_verb();
Verb update_verb();
Verb profile_verb();
Verb ps_verb();
Verb mod_verb();
Verb apply_verb();
Verb chat_verb();
Verb gateway_verb();
Verb connect_verb();
Verb usage_verb();
Verb requests_verb();
Verb alias_verb();
Verb key_verb();
Verb status_verb();
Verb top_verb();
Verb page_verb();
Verb session_verb();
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
Verb selftest_verb();
Verb upgrade_verb();
Verb fabric_verb();
Verb fabric_test_verb();
Verb job_verb();
Verb job_logs_verb();
Verb bench_verb();
Verb compare_verb();
Verb optimize_verb();
Verb tune_verb();
// The inner verbs that `bench` and `tune` share.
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
Verb model_archive_verb();
Verb image_verb();
Verb completion_verb();
Verb complete_verb();

Verb controller_verb(const Roles& roles);
Verb agent_verb(const Roles& roles);
Verb init_verb(const Roles& roles);
Verb join_verb(const Roles& roles);
Verb backup_verb(const Roles& roles);
Verb restore_verb(const Roles& roles);

}  // namespace sparkd::cli
