#include "core/optimize/plan.h"

#include <google/protobuf/util/message_differencer.h>

#include "core/control/ports.h"
#include "core/control/rollout.h"
#include "core/control/stored_request.h"
#include "core/engine/registry.h"
#include "core/model/startup.h"
#include "core/optimize/load.h"
#include "core/optimize/search.h"
#include "core/plan/amend.h"
#include "core/reconcile/ledger.h"
#include "core/reconcile/serving.h"
#include "core/reconcile/status.h"
#include "core/report/summary.h"

namespace sparkd::core {
namespace {

v1::Setting setting_with(const std::string& key, const std::string& value) {
  v1::Setting setting;
  setting.set_key(key);
  setting.set_value(value);
  return setting;
}

v1::DeployRequest present_request(const v1::Optimization& optimization) {
  v1::DeployRequest request;
  request.set_name(optimization.request().deployment());
  *request.mutable_bundle() = optimization.bundle();
  *request.mutable_tuned() = optimization.tuned();
  return request;
}

Result<const Engine*> engine_for(const Cluster& cluster, const v1::Optimization& optimization) {
  return find_engine(TRY(resolve_request(typical_node(cluster), present_request(optimization))).launch.engine());
}

v1::DeployRequest amended(const Engine& engine, const v1::Optimization& optimization,
                          const std::vector<v1::Setting>& settings) {
  v1::DeployRequest request = present_request(optimization);
  v1::RunOptions given;
  for (const v1::Setting& it : settings) {
    constexpr std::string_view kVariable = "env.";
    if (!it.key().starts_with(kVariable)) {
      *given.add_overrides() = it;
      continue;
    }
    v1::Variable& variable = *given.add_env();
    variable.set_name(it.key().substr(kVariable.size()));
    variable.set_value(it.value());
  }
  amend(*request.mutable_bundle()->mutable_options(), given, engine.traits.options);
  return request;
}

// Other programs' ports are not known here. So this is one of a thousand that are seldom used, and another each time.
uint32_t trial_port(const Cluster& cluster, int64_t unix_ms) {
  auto port = static_cast<uint32_t>(27100 + unix_ms % 1000);
  while (std::ranges::any_of(cluster.nodes, [&](const auto& it) { return is_port_held(cluster, it.first, port); }))
    ++port;
  return port;
}

Result<Resolved> resolve_within(const Cluster& cluster, const v1::DeployRequest& request) {
  Resolved resolved = TRY(resolve_request(typical_node(cluster), request));
  if (resolved.launch.node_count() <= cluster.nodes.size()) return resolved;
  return bad_input(
      fmt::format("it needs {} nodes, and the cluster has {}", resolved.launch.node_count(), cluster.nodes.size()),
      "leave that value out");
}

Strings notes_on(const Cluster& cluster, const Deployed& deployed, const v1::Optimization& optimization) {
  const std::string& name = optimization.request().deployment();
  Strings notes;
  if (levers_of(deployed.engine).empty() || !deployed.command.recognised())
    notes.emplace_back("sparkd knows no flags of this command, so it tries only what --try names");
  if (optimization.axes().empty()) return notes;
  if (optimization.context_tokens() == 0)
    notes.push_back(
        fmt::format("the context's length is not known, so the requests fit into {} tokens", kAssumedContext));
  if (const std::string text = replace_all(deployed.command.text(), "-", "_");
      contains(text, "cudagraph_capture_size") || contains(text, "cuda_graph_max_bs"))
    notes.emplace_back(
        "the command limits the sizes of CUDA graphs, which may hold larger batches back; --try can vary that");
  if (!is_active(**find_target(cluster, name)) && !cluster.workload(name).serving().on_demand())
    notes.push_back(name + " is stopped, and stays so unless better settings are applied");
  for (const auto& [other, workload] : cluster.workloads) {
    const v1::Group* group = find_group(workload, v1::Group::TARGET);
    if (group == nullptr || deployment_of(workload) == name || workload.kind() != v1::Workload::SERVICE ||
        std::ranges::none_of(group->nodes(), [&](const std::string& it) {
          return has(optimization.nodes(), cluster.node(it).node.name());
        }))
      continue;
    if (is_active(*group)) {
      notes.push_back(other + " shares these nodes, and its requests add noise to the trials");
    } else if (workload.serving().on_demand()) {
      notes.push_back(other + " shares these nodes, and no request loads it meanwhile");
    }
  }
  return notes;
}

Result<> check_budget(const v1::Optimization& optimization) {
  const uint32_t budget = optimization.request().budget_s();
  if (budget > kMaxBudgetS)
    return bad_input("the budget is above the limit of 7 days", "give a shorter one", "--budget");
  if (optimization.axes().empty() || budget >= least_budget_seconds(optimization)) return {};
  v1::Optimization longer = optimization;
  uint32_t minutes = budget / 60;
  do {
    longer.mutable_request()->set_budget_s(60 * ++minutes);
  } while (longer.request().budget_s() < least_budget_seconds(longer));
  return bad_input(
      fmt::format("the budget is too short for the seven launches that it takes to try one change, confirm it "
                  "and bring {} back",
                  optimization.request().deployment()),
      fmt::format("give --budget {}m or more", minutes), "--budget");
}

}  // namespace

Result<const v1::Group*> check_optimizable(const Cluster& cluster, const std::string& name) {
  const v1::Group* target = TRY(find_target(cluster, name));
  if (cluster.workloads.at(name).serving().hidden() || cluster.workloads.at(name).kind() != v1::Workload::SERVICE)
    return bad_input(name + " is not a deployment of yours", "`sparkd status` lists the deployments");
  if (target->outcome().ready_unix_ms() == 0)
    return fail(fmt::format("revision {} of {} has not served yet", target->revision(), name),
                fmt::format("`sparkd start {0}` waits for that, and `sparkd why {0}` explains a failure", name));
  for (const std::string& replica : replicas_of(cluster, name)) {
    const v1::Workload& workload = cluster.workloads.at(replica);
    if (find_group(workload, v1::Group::PREDECESSOR) != nullptr || is_rolling_out(workload) || workload.uneven())
      return fail(name + " is being replaced", "wait for that to finish; `sparkd status` shows it");
    for (const std::string& id : (*find_target(cluster, replica))->nodes()) {
      const NodeView& view = cluster.node(id);
      if (!view.online) return at(view.node.name(), Result<const v1::Group*>(node_is_offline()));
      if (view.node.drained())
        return fail("the node is drained", fmt::format("run `sparkd node drain --undo {}`", view.node.name()),
                    view.node.name());
    }
  }
  return target;
}

Result<v1::Optimization> plan_optimization(const Cluster& cluster, Sources& sources,
                                           const v1::Optimization::Request& request, const OwnValues& own,
                                           std::span<const v1::RequestEntry> history, const v1::WeightFacts& weights) {
  const std::string& name = request.deployment();
  const v1::DeployRequest stored = TRY(stored_request(cluster, sources, name));
  const v1::Group& group = *TRY(check_optimizable(cluster, name));
  const v1::Workload& workload = cluster.workloads.at(name);
  const v1::Launch launch = *TRY(target_launch(cluster, sources, name));
  const Strings replicas = replicas_of(cluster, name);
  if (!v1::Optimization::Objective_IsValid(request.objective()))
    return bad_input("there is no such objective", "give throughput, latency or start", "--for");

  v1::Optimization optimization;
  *optimization.mutable_request() = request;
  if (request.budget_s() == 0) optimization.mutable_request()->set_budget_s(kDefaultBudgetS);
  optimization.set_revision(group.revision());
  *optimization.mutable_bundle() = stored.bundle();
  *optimization.mutable_tuned() = launch.tuned();
  for (const std::string& replica : replicas) {
    for (const std::string& id : (*find_target(cluster, replica))->nodes()) {
      if (!has(optimization.nodes(), cluster.node(id).node.name()))
        optimization.add_nodes(cluster.node(id).node.name());
    }
  }
  if (const uint32_t port = trial_port(cluster, TRY(sources.attempt_inputs()).unix_ms); on_port(cluster, stored, port))
    optimization.set_port(port);
  optimization.set_start_seconds(own_seconds(last_start_of(workload).whole()));
  const uint64_t context = group.outcome().card().context_tokens() > 0
                               ? group.outcome().card().context_tokens()
                               : group.attempt().plan().demand().context_tokens();
  optimization.set_context_tokens(static_cast<uint32_t>(std::min<uint64_t>(context, INT32_MAX)));
  *optimization.mutable_load() = TRY(choose_load(request, history, replicas, optimization.context_tokens()));

  const Engine& engine = *TRY(find_engine(launch.engine()));
  const Command command = TRY(engine.parse(launch.command()));
  const NodeView& first = cluster.node(group.nodes(0));
  Deployed deployed{engine,
                    launch,
                    command,
                    optimization.load(),
                    request.objective(),
                    static_cast<uint32_t>(replicas.size()),
                    weights,
                    first.report.inventory(),
                    findings_of(workload_status(cluster, workload, 0).groups(0)),
                    group.outcome().loader().name()};
  deployed.node.set_memory_bytes(first.report.health().memory_total_bytes());
  const std::vector<v1::Axis> axes = TRY(choose_axes(deployed, request, own, [&](const auto& settings) {
    return resolve_within(cluster, amended(engine, optimization, settings));
  }));
  optimization.mutable_axes()->Assign(axes.begin(), axes.end());
  for (const std::string& note : notes_on(cluster, deployed, optimization)) optimization.add_notes(note);
  TRY(check_budget(optimization));
  return optimization;
}

Result<> check_as_planned(const Cluster& cluster, Sources& sources, const v1::Optimization& optimization) {
  const std::string& name = optimization.request().deployment();
  const uint32_t revision = TRY(check_optimizable(cluster, name))->revision();
  // A change of how it is served makes no new revision.
  if (revision == optimization.revision() &&
      google::protobuf::util::MessageDifferencer::Equals(TRY(stored_request(cluster, sources, name)).bundle(),
                                                         optimization.bundle()))
    return {};
  return fail(name + " has been changed since this optimization was planned",
              fmt::format("begin another with `sparkd optimize {} --for {}`", name,
                          lower(v1::Optimization::Objective_Name(optimization.request().objective()))));
}

Result<v1::DeployRequest> request_with(const Cluster& cluster, const v1::Optimization& optimization,
                                       const Choices& choices) {
  return amended(*TRY(engine_for(cluster, optimization)), optimization, settings_at(optimization, choices));
}

Result<v1::Bundle> trial_bundle(const Cluster& cluster, const v1::Optimization& optimization, const Choices& choices) {
  std::vector<v1::Setting> settings = settings_at(optimization, choices);
  settings.push_back(setting_with("sparkd.max_restarts", "0"));
  if (optimization.port() > 0) settings.push_back(setting_with("port", std::to_string(optimization.port())));
  v1::DeployRequest request = amended(*TRY(engine_for(cluster, optimization)), optimization, settings);
  v1::RunOptions& options = *request.mutable_bundle()->mutable_options();
  options.set_hidden(true);
  // Settings that do not go together fail when they are launched, as a trial of their own.
  const Result<Resolved> resolved = resolve_request(typical_node(cluster), request);
  if (resolved && std::cmp_less_equal(resolved->launch.node_count() * resolved->replicas, optimization.nodes_size()))
    *options.mutable_nodes() = optimization.nodes();
  return request.bundle();
}

}  // namespace sparkd::core
