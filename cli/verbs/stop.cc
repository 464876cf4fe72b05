// `stop`, and the two verbs that go further: `rm` and `shutdown`.
#include "cli/input/prompt.h"
#include "cli/progress/replicas.h"
#include "cli/progress/waiting.h"
#include "cli/verbs/verbs.h"
#include "core/reconcile/jobs.h"

namespace sparkd::cli {
namespace {

struct StopOptions : JsonOptions {
  List names = completed(positionals("NAME", "The deployment"));
  Flag all = flag("--all", "Every deployment; `stop` also ends the jobs");
  Flag now = now_flag();
};

struct RemoveOptions : StopOptions {
  Flag yes = flag("--yes,-y", "Do not ask, even if an alias names it");
};

struct EndRequest {
  bool remove = false;
  bool now = false;
  bool json = false;
  bool cluster_ends = false;  // No request can then start an on-demand deployment again.
};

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
Result<> end_deployments(const Client& client, const core::Strings& names, const EndRequest& request) {
  const bool remove = request.remove;
  core::Strings ended;
  core::Strings warnings;
  Result<> outcome;
  const v1::ClusterStatus before = TRY(client.status());
  for (const std::string& name : names) {
    v1::WorkloadRef workload = named(name);
    workload.set_skip_drain(request.now);
    // The controller ends a deployment's further replicas with the first.
    const Result<v1::IntentReply> intent = core::has(ended, find_workload(before, name).serving().replica_of())
                                               ? v1::IntentReply()
                                               : client.call(remove ? &Api::Remove : &Api::Stop, workload);
    if (!intent) {
      add_failure(outcome, intent.error());
      continue;
    }
    ended.push_back(name);
    warnings.insert(warnings.end(), intent->warnings().begin(), intent->warnings().end());
  }
  for (const std::string& warning : TRY(await_end(client, ended))) warnings.push_back(warning);
  const v1::ClusterStatus status =
      !request.cluster_ends ? client.status().value_or(v1::ClusterStatus()) : v1::ClusterStatus();
  for (const v1::WorkloadStatus& it : status.workloads()) {
    if (!it.serving().on_demand() || !core::has(ended, it.name()) || remove) continue;
    warnings.push_back(fmt::format("{} loads on demand, so a request {}; `sparkd rm {}` ends that", it.name(),
                                   it.phase() == v1::Phase::STOPPED ? "starts it again" : "has started it again",
                                   it.name()));
  }
  for (const std::string& warning : warnings) warn(warning);
  print_ended(ended, remove, warnings, request.json);
  if (names.empty() && !request.json) print("There is no deployment.");
  return outcome;
}

// The named deployments with their replicas, or else all.
Result<core::Strings> chosen_names(const Client& client, const StopOptions& options, bool remove) {
  if (options.all) return all_names(client, remove);
  const v1::ClusterStatus status = TRY(client.status());
  core::Strings names;
  for (const std::string& given : options.names) {
    std::ranges::copy_if(with_replicas(status, given), std::back_inserter(names),
                         [&](const std::string& it) { return !core::has(names, it); });
  }
  return names;
}

Result<> stop_deployments(const StopOptions& options) {
  TRY(check_names_or_all(options.names, options.all, "status"));
  const Client client = TRY(find_controller(LocalCluster::kResume));
  return end_deployments(client, TRY(chosen_names(client, options, false)), {.now = options.now, .json = options.json});
}

Result<> remove_deployments(const RemoveOptions& options) {
  TRY(check_names_or_all(options.names, options.all, "status"));
  const Client client = TRY(find_controller(LocalCluster::kResume));
  const core::Strings names = TRY(chosen_names(client, options, true));
  const v1::GatewayStatus gateway = options.all ? v1::GatewayStatus() : TRY(client.gateway());
  for (const v1::Alias& it : gateway.aliases()) {
    if (it.url().empty() && core::has(names, it.model()))
      TRY(ask_to_delete(fmt::format("{}, which the alias {} names", it.model(), it.name()), options.yes, options.json));
  }
  return end_deployments(client, names, {.remove = true, .now = options.now, .json = options.json});
}

Result<> shut_down(const JsonOptions& options) {
  if (!platform::is_folder(local_cluster_socket().parent_path())) {
    return bad_input("`sparkd run` has started no one-node cluster for this user",
                     "end a controller or an agent that you started with Ctrl-C or SIGTERM");
  }
  const Client client = TRY(start_local_cluster());  // Ranks outlive the daemons, and only those can stop them.
  TRY(client.call(&Api::SuspendLoading));
  TRY(end_deployments(client, TRY(all_names(client, false)), {.json = options.json, .cluster_ends = true}));
  TRY(end_local_cluster());
  note("The one-node cluster has ended.");
  return {};
}

}  // namespace

void print_ended(const core::Strings& names, bool removed, const core::Strings& warnings, bool json) {
  const char* state = removed ? "removed" : "stopped";
  if (json) return print_json_list(state, names, warnings);
  for (const std::string& name : names) print(fmt::format("{} is {}", name, state));
}

Verb stop_verb() {
  return {"stop", "End every process of a deployment; `start` brings it back", stop_deployments};
}

Verb remove_verb() {
  return {"rm", "Stop a deployment and delete its containers and logs", remove_deployments};
}

Verb shutdown_verb() {
  return {"shutdown", "Stop the one-node cluster that `run` started, and its deployments", shut_down};
}

}  // namespace sparkd::cli
