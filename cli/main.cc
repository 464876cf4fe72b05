// One program is controller, agent, client, the memory guard and the shim of a local rank.
#include <grpc/support/log.h>

#include "agent/guard/guard.h"
#include "agent/runtime/local/shim.h"
#include "agent/serve.h"
#include "cli/verbs/verbs.h"
#include "daemon/serve.h"
#include "daemon/store/backup.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

Result<std::optional<platform::TlsFiles>> tls_files(const char* flag, const std::optional<std::string>& certificate,
                                                    const std::optional<std::string>& key) {
  if (certificate && key) return platform::TlsFiles{*certificate, *key};
  if (!certificate && !key) return std::nullopt;
  return bad_input("TLS needs both a certificate and its key", fmt::format("give {0}-cert and {0}-key", flag));
}

Result<> run_controller(const ControllerOptions& given) {
  daemon::ControllerOptions options{given.state_folder()};
  options.listen = given.listen.value_or(platform::Endpoint{"0.0.0.0", 7433});
  options.web = {given.http.value_or(platform::Endpoint{"127.0.0.1", 9433}), given.http.has_value(), std::nullopt,
                 TRY(tls_files("--https", given.https_cert, given.https_key))};
  if (given.https.value_or("none") != "none")
    options.web.https = TRY(at("--https", platform::parse_endpoint(*given.https)));
  if (options.web.tls && !given.https) return bad_input("nothing would use the certificate", "give --https ADDR:PORT");
  if (given.gateway != "none")
    options.gateway = TRY(at("--gateway", platform::parse_endpoint(given.gateway.value_or("127.0.0.1:8433"))));
  options.gateway_required = given.gateway.has_value();
  options.gateway_tls = TRY(tls_files("--gateway", given.gateway_cert, given.gateway_key));
  options.users = given.users;
  if (given.certificate_lifetime_s) options.certificate_lifetime = std::chrono::seconds(*given.certificate_lifetime_s);
  return daemon::serve(options);
}

Result<> run_agent(const AgentOptions& given) {
  return agent::serve({.state_folder = given.state_folder(),
                       .sysroot = given.sysroot.value_or("/"),
                       .token = given.token.value_or(platform::environment_variable("SPARKD_JOIN").value_or("")),
                       .name = given.name,
                       .address = given.address,
                       .user = given.user,
                       .fabric = given.fabric,
                       .transfer_limit = given.transfer_limit,
                       .serving_transfer_limit = given.serving_transfer_limit,
                       .memory_floor = given.memory_floor});
}

Result<std::string> enroll(const Path& folder, const std::string& token, const std::string& name,
                           const std::string& address) {
  return agent::enroll({.state_folder = folder, .token = token, .name = name, .address = address});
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
  const cli::Roles roles{cli::run_controller, cli::run_agent, cli::enroll, daemon::list_backup, daemon::restore_backup};
  return cli::dispatch(cli::all_verbs(roles), words);
}
