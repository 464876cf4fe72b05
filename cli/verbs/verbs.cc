#include "cli/verbs/verbs.h"

namespace sparkd::cli {

std::vector<Verb> all_verbs(const Roles& roles) {
  return {run_verb(),         plan_verb(),         apply_verb(),      status_verb(),
          top_verb(),         page_verb(),         chat_verb(),       gateway_verb(),
          alias_verb(),       key_verb(),          logs_verb(),       why_verb(),
          events_verb(),      stop_verb(),         start_verb(),      restart_verb(),
          remove_verb(),      exec_verb(),         shell_verb(),      history_verb(),
          rollback_verb(),    export_verb(),       secret_verb(),     config_verb(),
          pull_verb(),        model_verb(),        image_verb(),      recipe_verb(),
          registry_verb(),    bench_verb(),        tune_verb(),       tuned_verb(),
          node_verb(),        webhook_verb(),      doctor_verb(),     fabric_verb(),
          job_verb(),         init_verb(roles),    join_verb(roles),  token_verb(),
          backup_verb(roles), restore_verb(roles), shutdown_verb(),   controller_verb(roles),
          agent_verb(roles),  completion_verb(),   dial_stdio_verb(), complete_verb(),
          manual_verb(),      parse_verb()};
}

}  // namespace sparkd::cli
