// `stop`, and the two verbs that go further: `rm` and `shutdown`.
#include "cli/connection/find.h"
#include "cli/connection/local_cluster.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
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
Result<> end_deployments(const Client& client, const core::Strings& names, bool remove, bool json) {
  core::Strings ended;
  core::Strings warnings;
  Result<> outcome;
  for (const std::string& name : names) {
    const Result<v1::IntentReply> intent = remove ? client.remove(name) : client.stop(name);
    if (!intent) {
      if (!outcome) print_error(outcome.error());
      outcome = Failure(intent.error());
      continue;
    }
    ended.push_back(name);
    warnings.insert(warnings.end(), intent->warnings().begin(), intent->warnings().end());
  }
  for (const std::string& warning : TRY(await_end(client, ended))) warnings.push_back(warning);
  for (const std::string& warning : warnings) warn(warning);
  const char* state = remove ? "removed" : "stopped";
  if (json) {
    print_json_list(state, ended, warnings);
    return outcome;
  }
  for (const std::string& name : ended) print(fmt::format("{} is {}", name, state));
  if (names.empty()) print("There is no deployment.");
  return outcome;
}

Result<> end_named(const Arguments& arguments, bool remove) {
  if (arguments.has("NAME") == arguments.has("--all"))
    return bad_input("give either names or --all", "`sparkd status` lists the deployments");
  const Client client = TRY(find_controller(LocalCluster::kResume));
  return end_deployments(client, arguments.has("--all") ? TRY(all_names(client, remove)) : arguments.all("NAME"),
                         remove, arguments.json());
}

Result<> shutdown(const Arguments& arguments) {
  if (!platform::is_folder(local_cluster_socket().parent_path())) {
    return bad_input("`sparkd run` has started no one-node cluster for this user",
                     "end a controller or an agent that you started with Ctrl-C or SIGTERM");
  }
  const Client client = TRY(start_local_cluster());  // Ranks outlive the daemons, and only those can stop them.
  TRY(end_deployments(client, TRY(all_names(client, false)), false, arguments.json()));
  TRY(end_local_cluster());
  note("The one-node cluster has ended.");
  return {};
}

std::vector<Parameter> which() {
  return {deployment_name(Parameter::Count::kMany),
          {"--all", "", "Every deployment; `stop` also ends the jobs"},
          json_flag()};
}

}  // namespace

Verb stop_verb() {
  return {"stop", "End every process of a deployment; `start` brings it back", which(),
          [](const Arguments& it) { return end_named(it, false); }};
}

Verb remove_verb() {
  return {"rm", "Stop a deployment and delete its containers and logs", which(),
          [](const Arguments& it) { return end_named(it, true); }};
}

Verb shutdown_verb() {
  return {"shutdown", "Stop the one-node cluster that `run` started, and its deployments", {json_flag()}, shutdown};
}

}  // namespace sparkd::cli
