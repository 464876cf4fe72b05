#include <map>

#include "cli/connection/find.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/sources/run_request.h"
#include "cli/verbs/verbs.h"
#include "core/plan/planner.h"
#include "core/plan/resolve.h"
#include "core/secrets.h"
#include "core/shell/scan.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

Result<v1::PlanReply> plan_for_ideal_sparks(const v1::RunRequest& request, uint32_t available) {
  const core::Resolved resolved = TRY(core::resolve(request.bundle(), {}));
  const v1::Launch& launch = resolved.launch;
  if (launch.node_count() > available) {
    return bad_input(fmt::format("too few nodes: the recipe needs {}, and {} assumed", launch.node_count(),
                                 available == 1 ? "1 is" : fmt::format("{} are", available)),
                     fmt::format("pass --assume-nodes {}, or --tp {}", launch.node_count(), available));
  }
  const std::vector<core::Host> hosts = core::ideal_sparks(launch.node_count());
  const uint32_t master_port = launch.master_port() != 0 ? launch.master_port() : core::kFirstMasterPort;
  v1::PlanReply reply;
  *reply.mutable_launch() = core::masked(launch);
  *reply.mutable_plan() = core::masked(TRY(core::plan_attempt(request.name(), launch, hosts, master_port)));
  for (const std::string& warning : resolved.warnings) reply.mutable_plan()->add_warnings(warning);
  for (const core::Host& host : hosts) reply.add_nodes(host.name);
  return reply;
}

Result<v1::PlanReply> make_plan(const Arguments& arguments) {
  const v1::RunRequest request = TRY(gather(arguments, false)).request;
  if (const auto assumed = TRY(arguments.number("--assume-nodes", 1, core::kMostRanks)))
    return plan_for_ideal_sparks(request, *assumed);
  const Result<Client> client = find_controller();
  if (client) return client->plan(request);
  if (platform::environment_variable("SPARKD_SOCKET")) return Failure(client.error());
  note("There is no controller to ask, so this is the plan for as many ideal Sparks as the recipe needs.");
  return plan_for_ideal_sparks(request, core::kMostRanks);
}

void print_rank(const v1::RankPlan& rank, const std::string& node) {
  print(fmt::format("\nRank {} on {}", rank.spec().rank(), node));
  std::map<std::string, std::string> env;
  for (const auto* variables : {&rank.spec().env(), &rank.release().env()}) {
    for (const v1::Variable& it : *variables)
      env[it.name()] = it.expand() ? '"' + it.value() + '"' : core::shell_quote(it.value());
  }
  for (const auto& [name, value] : env) print(fmt::format("  {}={}", name, value));
  print("  " + core::replace_all(rank.release().command(), "\n", "\n  "));
}

Result<> plan(const Arguments& arguments) {
  const v1::PlanReply reply = TRY(make_plan(arguments));
  if (arguments.json()) {
    print_json(reply);
    return {};
  }
  const v1::Launch& launch = reply.launch();
  std::vector<core::Strings> rows{{"Engine", launch.engine()}, {"Model", launch.model()}};
  rows.push_back(launch.sandbox().executor() == v1::LOCAL ? core::Strings{"Executor", "local"}
                                                          : core::Strings{"Image", launch.sandbox().image()});
  for (const v1::Mount& mount : launch.sandbox().mounts())
    rows.push_back({"Mount", mount.source() + ":" + mount.target() + (mount.read_only() ? ":ro" : "")});
  for (const v1::Blob& mod : launch.mods()) rows.push_back({"Mod", mod.name()});
  for (const v1::Blob& file : launch.tuned()) rows.push_back({"Tuned", file.name()});
  rows.push_back({"Network", reply.plan().network()});
  rows.push_back({"Endpoint", reply.plan().endpoint()});
  print(table(rows));
  for (int rank = 0; rank < reply.nodes_size(); ++rank) print_rank(reply.plan().ranks(rank), reply.nodes(rank));
  for (const std::string& warning : reply.plan().warnings()) warn(warning);
  return {};
}

}  // namespace

Verb plan_verb() {
  Verb verb{"plan", "Show what each rank would run, and start nothing", run_parameters(), plan};
  verb.parameters.push_back({"--assume-nodes", "N", "Plan for N ideal Sparks, with no controller"});
  verb.parameters.push_back({"--detach,-d", "", "Ignored, so that any `run` line can be planned"});
  verb.footer = "Takes the options of `sparkd run`. Secrets are masked.";
  verb.takes_rest = true;
  return verb;
}

}  // namespace sparkd::cli
