// One program is controller, agent, client, the memory guard and the shim of a local rank.
#include <grpc/support/log.h>

#include "agent/guard/guard.h"
#include "agent/runtime/local/shim.h"
#include "agent/serve.h"
#include "cli/verbs/verbs.h"
#include "core/assets/asset.h"
#include "daemon/serve.h"
#include "daemon/store/backup.h"
#include "platform/process.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

Path state_folder(const Arguments& arguments, const char* role) {
  std::error_code ignored;
  return std::filesystem::absolute(arguments.text("--state-dir", platform::default_state_folder(role)), ignored)
      .lexically_normal();
}

Parameter state_folder_option(const char* role) {
  return {"--state-dir", "DIR",
          fmt::format("Where its state is kept (default: {})", platform::default_state_folder(role).native())};
}

Result<> controller(const Arguments& arguments) {
  daemon::ControllerOptions options{state_folder(arguments, "controller")};
  options.listen = TRY(at("--listen", platform::parse_endpoint(arguments.text("--listen", "0.0.0.0:7433"))));
  options.http = TRY(at("--http", platform::parse_endpoint(arguments.text("--http", "127.0.0.1:9433"))));
  options.http_required = arguments.has("--http");
  if (const std::string gateway = arguments.text("--gateway", "127.0.0.1:8433"); gateway != "none")
    options.gateway = TRY(at("--gateway", platform::parse_endpoint(gateway)));
  options.gateway_required = arguments.has("--gateway");
  if (arguments.has("--gateway-cert") != arguments.has("--gateway-key"))
    return bad_input("TLS needs both a certificate and its key", "give --gateway-cert and --gateway-key");
  if (arguments.has("--gateway-cert"))
    options.gateway_tls = {arguments.text("--gateway-cert"), arguments.text("--gateway-key")};
  options.users = arguments.all("--allow-user");
  if (arguments.has("--certificate-lifetime"))
    options.certificate_lifetime = std::chrono::seconds(TRY(arguments.seconds("--certificate-lifetime")));
  return daemon::serve(options);
}

Verb controller_verb() {
  return {"controller",
          "Run the controller, on the head node",
          {state_folder_option("controller"),
           {"--listen", "ADDR:PORT", "Where agents connect, over mutual TLS (default: 0.0.0.0:7433)"},
           {"--http", "ADDR:PORT",
            "Where the status page and /metrics are; beyond loopback they need a token (default: 127.0.0.1:9433)"},
           {"--allow-user", "USER", "Let this user run the client too; repeatable"},
           {"--certificate-lifetime", "TIME", "Of the nodes' certificates, which renew themselves (default: 90d)"},
           {"--gateway", "ADDR:PORT",
            "Where clients reach every model, or none; beyond loopback they need a key (default: 127.0.0.1:8433)"},
           {"--gateway-cert", "FILE", "Serve the gateway over TLS, with this certificate"},
           {"--gateway-key", "FILE", "The certificate's key"}},
          controller,
          "Runs in the foreground. Clients use DIR/sparkd.sock. Ending it leaves engines running."};
}

Result<> run_agent(const Arguments& arguments) {
  agent::AgentOptions options{state_folder(arguments, "agent"),
                              arguments.text("--sysroot", "/"),
                              arguments.text("--join", platform::environment_variable("SPARKD_JOIN").value_or("")),
                              arguments.text("--name"),
                              arguments.text("--address"),
                              arguments.text("--user"),
                              arguments.all("--fabric")};
  for (const auto& [flag, limit] : {std::pair("--transfer-limit", &options.transfer_limit),
                                    {"--serving-transfer-limit", &options.serving_transfer_limit}}) {
    if (arguments.has(flag)) *limit = TRY(at(flag, core::parse_rate(arguments.text(flag))));
  }
  if (arguments.has("--memory-floor"))
    options.memory_floor = TRY(at("--memory-floor", core::parse_floor(arguments.text("--memory-floor"))));
  return agent::serve(options);
}

Verb agent_verb() {
  return {"agent",
          "Run a node's agent, on every node that serves",
          {state_folder_option("agent"),
           {"--join", "TOKEN", "A token from `sparkd token`; needed only the first time (default: $SPARKD_JOIN)"},
           {"--name", "NAME", "The node's name (default: the host name)"},
           {"--address", "IP", "Where others reach this node (default: the address it dials the controller from)"},
           {"--user", "USER", "Whose caches to use, and who runs local ranks (default: whoever ran sudo)"},
           {"--fabric", "INTERFACE",
            "Count it as the fabric's, like those with RDMA: find its cable, and copy over it unencrypted; repeatable"},
           {"--transfer-limit", "RATE", "The most that the node copies and downloads a second, such as 500MB"},
           {"--serving-transfer-limit", "RATE", "The same while an engine runs on it, or none (default: 1GB)"},
           {"--memory-floor", "SIZE", "With less memory available, the guard kills a rank; or none (default: 1GB)"},
           {"--sysroot", "DIR", "Read sys, proc and dev under this folder"}},
          run_agent,
          "Runs in the foreground, and honours DOCKER_HOST and HF_HOME. Ending it leaves engines running."};
}

std::vector<Verb> all_verbs() {
  const auto join = [](const Path& folder, const std::string& token, const std::string& name,
                       const std::string& address) {
    return agent::enroll({.state_folder = folder, .token = token, .name = name, .address = address});
  };
  const Roles roles{join, daemon::list_backup, daemon::restore_backup};
  std::vector<Verb> verbs{
      run_verb(),      plan_verb(),       apply_verb(),     status_verb(),     top_verb(),         page_verb(),
      chat_verb(),     gateway_verb(),    alias_verb(),     key_verb(),        logs_verb(),        why_verb(),
      events_verb(),   stop_verb(),       start_verb(),     restart_verb(),    remove_verb(),      exec_verb(),
      shell_verb(),    history_verb(),    rollback_verb(),  export_verb(),     secret_verb(),      config_verb(),
      pull_verb(),     model_verb(),      image_verb(),     recipe_verb(),     registry_verb(),    bench_verb(),
      tune_verb(),     tuned_verb(),      node_verb(),      webhook_verb(),    doctor_verb(),      fabric_verb(),
      job_verb(),      init_verb(roles),  join_verb(roles), token_verb(),      backup_verb(roles), restore_verb(roles),
      shutdown_verb(), controller_verb(), agent_verb(),     completion_verb(), dial_stdio_verb()};
  verbs.insert(verbs.end(), {complete_verb(all_verbs), manual_verb(all_verbs), parse_verb(all_verbs)});
  return verbs;
}

}  // namespace
}  // namespace sparkd::cli

int main(int argc, char** argv) {
  using namespace sparkd;
  const core::Strings words(argv + std::min(argc, 1), argv + argc);
  if (argc > 0 && std::string_view(argv[0]) == agent::kShimName) return agent::run_shim(words);
  if (argc > 0 && std::string_view(argv[0]) == agent::kGuardName) return agent::run_guard(words);
  // Each failure that matters is reported in our own words.
  if (!platform::environment_variable("GRPC_VERBOSITY")) gpr_set_log_function([](gpr_log_func_args* /*message*/) {});
  return cli::dispatch(cli::all_verbs(), words);
}
