#include "cli/verbs/verbs.h"

#include "cli/connection/ssh.h"
#include "cli/parser/manual.h"

namespace sparkd::cli {
namespace {

struct ManualOptions : Options {
  Flag markdown = flag("--markdown", "Print docs/reference/commands.md in place of the man page");
};

Result<> print_manual(const ManualOptions& options) {
  print_bytes(options.markdown ? markdown_reference(all_verbs({})) : man_page(all_verbs({})));
  return {};
}

Result<> check_syntax(const Options& options) {
  set_exit_status(dispatch(all_verbs({}), options.rest, Dispatch::kCheckSyntax));
  return {};
}

Result<> dial_stdio(const Options& /*options*/) {
  // The connection that found the controller is closed before the relay begins.
  const std::string socket = TRY(find_controller()).socket();
  return serve_stdio(socket);
}

}  // namespace

std::vector<Verb> all_verbs(const Roles& roles) {
  std::vector<Verb> verbs{run_verb(),          plan_verb(),       set_verb(),      update_verb(),
                          apply_verb(),        profile_verb(),    status_verb(),   ps_verb(),
                          top_verb(),          page_verb(),       session_verb(),  chat_verb(),
                          connect_verb(),      gateway_verb(),    alias_verb(),    key_verb(),
                          usage_verb(),        requests_verb(),   logs_verb(),     why_verb(),
                          events_verb(),       stop_verb(),       start_verb(),    restart_verb(),
                          remove_verb(),       exec_verb(),       shell_verb(),    history_verb(),
                          rollback_verb(),     export_verb(),     secret_verb(),   config_verb(),
                          pull_verb(),         model_verb(),      image_verb(),    recipe_verb(),
                          mod_verb(),          registry_verb(),   bench_verb(),    optimize_verb(),
                          tune_verb(),         tuned_verb(),      node_verb(),     webhook_verb(),
                          doctor_verb(),       selftest_verb(),   fabric_verb(),   job_verb(),
                          init_verb(roles),    join_verb(roles),  token_verb(),    backup_verb(roles),
                          restore_verb(roles), upgrade_verb(),    shutdown_verb(), controller_verb(roles),
                          agent_verb(roles),   completion_verb(), complete_verb()};
  // These verbs are for programs and for the documentation. They have no summary, so the help hides them.
  verbs.push_back({.name = "dial-stdio", .handler = dial_stdio});
  verbs.push_back({.name = "manual", .handler = print_manual});
  verbs.push_back({.name = "parse", .handler = check_syntax, .rest = Rest::kCommand});
  return verbs;
}

}  // namespace sparkd::cli
