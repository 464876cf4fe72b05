// `stop`, and the two verbs that go further: `rm` and `shutdown`.
#include "cli/connection/find.h"
#include "cli/connection/local_cluster.h"
#include "cli/interaction.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/replicas.h"
#include "cli/verbs/verbs.h"
#include "cli/waiting.h"
#include "core/reconcile/jobs.h"

namespace sparkd::cli {
namespace {

// A job's outputs go only with `job rm`.
Result<core::Strings> all_names(const Client& client, bool remove) {
  core::Strings names;
  const v1::ClusterStatus status = TRY(client.status());
  for (const v1::WorkloadStatus& workload : status.workloads()) names.push_back(workload.name());
  for (const v1::WorkloadStatus& job : status.jobs()) {
    if (!remove && !core::has_ended(job)) names.push_back(job.name());
  }
  return names;
}

// One wrong name does not keep the others running.
Result<> end_deployments(const Client& client, const core::Strings& names, bool remove, const Arguments& arguments) {
  core::Strings ended;
  core::Strings warnings;
  Result<> outcome;
  for (const std::string& name : names) {
    const Result<v1::IntentReply> intent = remove ? client.remove(name) : client.stop(name);
    if (!intent) {
      add_failure(outcome, intent.error());
      continue;
    }
    if (arguments.has("--now")) TRY(client.end_drain(name));
    ended.push_back(name);
    warnings.insert(warnings.end(), intent->warnings().begin(), intent->warnings().end());
  }
  for (const std::string& warning : TRY(await_end(client, ended))) warnings.push_back(warning);
  const v1::ClusterStatus status = arguments.has("NAME") || arguments.has("--all")
                                       ? client.status().value_or(v1::ClusterStatus())
                                       : v1::ClusterStatus();
  for (const v1::WorkloadStatus& it : status.workloads()) {
    if (!it.serving().on_demand() || !core::has(ended, it.name()) || remove) continue;
    warnings.push_back(fmt::format("{} loads on demand, so a request {}; `sparkd rm {}` ends that", it.name(),
                                   it.phase() == v1::Phase::STOPPED ? "starts it again" : "has started it again",
                                   it.name()));
  }
  for (const std::string& warning : warnings) warn(warning);
  const char* state = remove ? "removed" : "stopped";
  if (arguments.json()) {
    print_json_list(state, ended, warnings);
    return outcome;
  }
  for (const std::string& name : ended) print(fmt::format("{} is {}", name, state));
  if (names.empty()) print("There is no deployment.");
  return outcome;
}

Result<> end_named(const Arguments& arguments, bool remove) {
  TRY(arguments.check_names_or_all("status"));
  const Client client = TRY(find_controller(LocalCluster::kResume));
  if (arguments.has("--all")) return end_deployments(client, TRY(all_names(client, remove)), remove, arguments);
  const v1::ClusterStatus status = TRY(client.status());
  core::Strings names;
  for (const std::string& given : arguments.all("NAME")) {
    std::ranges::copy_if(with_replicas(status, given), std::back_inserter(names),
                         [&](const std::string& it) { return !core::has(names, it); });
  }
  for (const v1::GatewayStatus gateway = remove ? TRY(client.gateway()) : v1::GatewayStatus();
       const v1::Alias& it : gateway.aliases()) {
    if (it.url().empty() && core::has(names, it.model()))
      TRY(ask_to_delete(arguments, fmt::format("{}, which the alias {} names", it.model(), it.name())));
  }
  return end_deployments(client, names, remove, arguments);
}

Result<> shutdown(const Arguments& arguments) {
  if (!platform::is_folder(local_cluster_socket().parent_path())) {
    return bad_input("`sparkd run` has started no one-node cluster for this user",
                     "end a controller or an agent that you started with Ctrl-C or SIGTERM");
  }
  const Client client = TRY(start_local_cluster());  // Ranks outlive the daemons, and only those can stop them.
  (void)client.suspend_loading();                    // An older controller loads nothing.
  TRY(end_deployments(client, TRY(all_names(client, false)), false, arguments));
  TRY(end_local_cluster());
  note("The one-node cluster has ended.");
  return {};
}

std::vector<Parameter> which() {
  return {deployment_name(Parameter::Count::kMany),
          {"--all", "", "Every deployment; `stop` also ends the jobs"},
          now_flag(),
          json_flag()};
}

}  // namespace

Verb stop_verb() {
  return {"stop", "End every process of a deployment; `start` brings it back", which(),
          [](const Arguments& it) { return end_named(it, false); }};
}

Verb remove_verb() {
  Verb verb{"rm", "Stop a deployment and delete its containers and logs", which(),
            [](const Arguments& it) { return end_named(it, true); }};
  verb.parameters.push_back({"--yes,-y", "", "Do not ask, even if an alias names it"});
  return verb;
}

Verb shutdown_verb() {
  return {"shutdown", "Stop the one-node cluster that `run` started, and its deployments", {json_flag()}, shutdown};
}

}  // namespace sparkd::cli
