#include "daemon/handlers/deployments.h"

#include "core/admission/fit.h"
#include "core/control/commands.h"
#include "core/control/ports.h"
#include "core/control/stored_request.h"
#include "core/model/image.h"
#include "core/model/names.h"
#include "core/model/secrets.h"
#include "core/plan/changes.h"
#include "core/reconcile/answers.h"
#include "core/reconcile/fast_start.h"
#include "core/reconcile/serving.h"
#include "daemon/control/agent_call.h"
#include "daemon/handlers/asset_sources.h"
#include "daemon/handlers/newer_versions.h"

namespace sparkd::daemon {
namespace {

// Lists the image tags and model branches of the launch that have moved since the deployment was started.
core::Strings find_drift(const ControlHandle& control, const std::string& name, const v1::Launch& launch) {
  const v1::Group target = control.read([&](const core::Cluster& cluster) {
    const auto found = core::find_target(cluster, name);
    return found ? **found : v1::Group();
  });
  if (target.attempt().plan().ranks().empty() || !core::is_live(target.attempt())) return {};
  const std::string& node = target.nodes(0);
  const v1::Outcome& outcome = target.outcome();
  const v1::RankSpec& spec = target.attempt().plan().ranks(0).spec();
  core::Strings drift;
  v1::AssetRequest request;
  if (const std::string& image = spec.sandbox().image();
      outcome.images().contains(node) && (image == launch.sandbox().image() || !launch.node_images().empty())) {
    request.mutable_asset()->mutable_image()->set_name(image);
    const std::optional<v1::ImagePin> now = core::choose_image(find_copies(control, node, request));
    if (now && !core::is_same_image(*now, outcome.images().at(node)))
      drift.push_back(fmt::format("image: {} has new content", image));
  }
  if (!outcome.model_commit().empty() && !launch.models().empty() && !spec.models().empty() &&
      launch.models(0).repository() == spec.models(0).repository() && !launch.models(0).unmanaged()) {
    *request.mutable_asset()->mutable_model() = launch.models(0);
    request.mutable_asset()->set_cache(launch.sandbox().model_cache());
    const v1::LocalAsset now = core::choose_snapshot(find_copies(control, node, request)).value_or(v1::LocalAsset());
    if (now.whole() && now.manifest().commit() != outcome.model_commit())
      drift.push_back(fmt::format("model commit: {:.12} -> {:.12}", outcome.model_commit(), now.manifest().commit()));
  }
  return drift;
}

// Asks the first of the ranks' nodes that has the model for its facts. If none has it, the fit is checked after the
// fetch.
v1::ModelFacts ask_about_model(const ControlHandle& control, const std::string& name, const v1::Launch& launch) {
  const v1::Group group = control.call([&](State& state) {
    return state.attempt_inputs()
        .and_then([&](const core::AttemptInputs& inputs) {
          return core::place_trial(state.cluster(), name, name, launch, inputs);
        })
        .value_or(v1::Group());
  });
  constexpr std::chrono::milliseconds kTimeout{3000};
  for (int rank = 0; rank < group.nodes_size(); ++rank) {
    v1::Call call;
    call.set_deadline_ms(kTimeout.count());
    *call.mutable_describe_model() = group.attempt().plan().ranks(rank).spec();
    const std::optional<v1::CallReply> reply = AgentCall(control, group.nodes(rank), call).next(kTimeout);
    if (!reply) break;
    if (reply->model().ByteSizeLong() > 0) return reply->model();
  }
  return {};
}

Result<core::Candidate> candidate_of(State& state, const v1::RunRequest& request) {
  return core::candidate_of(state.cluster(), state, TRY(deploy_request(state, request)));
}

}  // namespace

Result<v1::DeployRequest> deploy_request(State& state, const v1::RunRequest& request) {
  v1::DeployRequest deploy;
  deploy.set_name(request.name());
  *deploy.mutable_bundle() = request.bundle();
  *deploy.mutable_tuned() = request.tuned().files();
  if (!request.has_tuned()) {
    for (const v1::Blob& file : TRY(state.store().tuned())) *deploy.add_tuned() = file;
  }
  deploy.set_insists_on_tuned(request.tuned().insists());
  deploy.set_force(request.force());
  deploy.set_may_sleep(request.may_sleep());
  deploy.set_rolls_back(request.rollback_on_failure());
  deploy.set_keeps_versions(request.keeps_versions());
  return deploy;
}

Result<> check_serves(const core::Resolved& resolved) {
  if (!resolved.job) return {};
  return bad_input("the recipe is a job, which serves nothing", "run it with `sparkd job run`",
                   resolved.launch.recipe_name());
}

Result<core::Resolved> resolve_request(const ControlHandle& control, const v1::RunRequest& request) {
  control.await_nodes();
  TRY(core::check_name(request.name(), "deployment"));
  return core::resolve_request(control.read(core::typical_node), TRY(control.call(deploy_request, request)));
}

Result<v1::PlanReply> plan_deployment(const ControlHandle& control, const v1::RunRequest& request) {
  TRY(resolve_request(control, request));  // A recipe's errors are found off the loop.
  const core::Resolved resolved = TRY(control.call(candidate_of, request)).resolved;
  const v1::ModelFacts model = ask_about_model(control, request.name(), resolved.launch);
  return control.call([&](State& state) -> Result<v1::PlanReply> {
    const core::Cluster& cluster = state.cluster();
    core::AttemptInputs inputs = TRY(state.attempt_inputs());
    inputs.serving = resolved.serving;
    v1::Group group = TRY(core::place_group(cluster, request.name(), resolved.launch, inputs));
    if (const auto present = core::target_launch(cluster, state, request.name());
        present && core::describe_changes(**present, resolved.launch).empty())
      *group.mutable_outcome() = (*core::find_target(cluster, request.name()))->outcome();
    const core::ForeseenStart start = core::foresee_start(cluster, request.name(), group, model);
    v1::PlanReply reply;
    if (start.loader) *reply.mutable_loader() = *start.loader;
    reply.set_plain_reason(start.plain_reason);
    *reply.mutable_launch() = core::masked(resolved.launch);
    *reply.mutable_plan() = core::masked(start.plan);
    for (const std::string& warning : resolved.warnings) reply.mutable_plan()->add_warnings(warning);
    const core::Fit fit = core::check_fit(cluster, request.name(), group, group.attempt().plan(), model);
    *reply.mutable_room() =
        core::report_room(cluster, request.name(), group, model, request.bundle().origin().weight_bytes());
    if (fit.refusal) reply.mutable_plan()->add_warnings(core::refusal_warning(*fit.refusal));
    if (const auto warning = core::foresee_objection(cluster, start.plan)) reply.mutable_plan()->add_warnings(*warning);
    if (model.ByteSizeLong() == 0 && !resolved.launch.models().empty() && !resolved.launch.models(0).unmanaged())
      reply.mutable_plan()->add_warnings(
          "the model's size is not known to the nodes yet; `run` checks the fit there once it is fetched");
    if (const auto target = core::find_target(cluster, request.name()); target && core::is_live((*target)->attempt()))
      reply.mutable_plan()->add_warnings(fmt::format(
          "{} is running; `run` replaces it if anything differs, unless --name gives another name", request.name()));
    for (const std::string& warning : fit.warnings) reply.mutable_plan()->add_warnings(warning);
    for (const std::string& id : group.nodes()) reply.add_nodes(cluster.node(id).node.name());
    return reply;
  });
}

Result<core::Resolved> resolve_uploaded(const ControlHandle& control, const platform::BlobStore& blobs,
                                        const v1::RunRequest& request) {
  core::Resolved resolved = TRY(resolve_request(control, request));
  for (const auto* files : {&request.bundle().mods(), &request.bundle().copies(), &request.tuned().files()}) {
    for (const v1::Blob& blob : *files) {
      if (!blobs.has(blob.digest()))
        return bad_input("it has not been uploaded", "send it with PutBlob first", blob.name());
    }
  }
  return resolved;
}

Result<v1::IntentReply> run_deployment(const ControlHandle& control, const platform::BlobStore& blobs,
                                       const v1::RunRequest& request, const std::optional<v1::Outcome>& pins) {
  const core::Resolved asked = TRY(resolve_uploaded(control, blobs, request));
  TRY(check_serves(asked));
  const v1::ModelFacts model = ask_about_model(control, request.name(), asked.launch);
  std::map<std::string, core::Strings> drift;
  for (uint32_t number = 1; number <= asked.replicas && !request.keeps_versions(); ++number) {
    const std::string replica = core::replica_name(request.name(), number);
    drift[replica] = find_drift(control, replica, asked.launch);
  }
  return control.change([&](State& state) -> Result<v1::IntentReply> {
    v1::DeployRequest deploy = TRY(deploy_request(state, request));
    *deploy.mutable_model() = model;
    if (pins) *deploy.mutable_pins() = *pins;
    return state.apply(core::run_deployment(state.cluster(), state, deploy, drift));
  });
}

Result<v1::RunDiff> diff_deployment(const ControlHandle& control, const v1::RunRequest& request) {
  TRY(check_serves(TRY(resolve_request(control, request))));
  core::Candidate candidate = TRY(control.call(candidate_of, request));
  if (!request.keeps_versions()) candidate.drift = find_drift(control, request.name(), candidate.resolved.launch);
  v1::RunDiff diff;
  if (request.asks_for_newer()) {
    const NewerVersions newer = TRY(find_newer_versions(control, request.name(), candidate.resolved.launch));
    std::ranges::copy_if(newer.found, std::back_inserter(candidate.drift),
                         [&](const std::string& it) { return !core::has(candidate.drift, it); });
    diff.mutable_warnings()->Assign(newer.warnings.begin(), newer.warnings.end());
  }
  const core::Preview preview =
      TRY(control.call([&](State& state) { return core::preview_deploy(state.cluster(), state, candidate); }));
  diff.mutable_changes()->Assign(preview.changes.begin(), preview.changes.end());
  diff.set_action(preview.creates            ? v1::RunDiff::CREATE
                  : !preview.changes.empty() ? v1::RunDiff::UPDATE
                  : preview.starts           ? v1::RunDiff::START
                                             : v1::RunDiff::NONE);
  return diff;
}

Result<v1::Explanation> explain_deployment(const ControlHandle& control, const std::string& name) {
  control.await_nodes();
  const v1::ClusterStatus status = control.status();
  return control.call([&](const State& state) -> Result<v1::Explanation> {
    const auto found = std::ranges::find(status.workloads(), name, &v1::WorkloadStatus::name);
    if (found == status.workloads().end()) {
      TRY(core::find_target(state.cluster(), name));
      return bad_input(name + " is not a deployment", "`sparkd status` lists the deployments");
    }
    v1::Explanation explanation;
    *explanation.mutable_status() = *found;
    if (const auto& all = state.cluster().workloads; all.contains(name))
      explanation.mutable_incidents()->Assign(all.at(name).incidents().rbegin(), all.at(name).incidents().rend());
    return explanation;
  });
}

Result<v1::RunRequest> request_of_deployment(State& state, const std::string& name) {
  v1::RunRequest request;
  request.set_name(name);
  *request.mutable_bundle() = TRY(core::stored_request(state.cluster(), state, name)).bundle();
  return request;
}

Result<v1::IntentReply> start_deployment(State& state, const std::string& name) {
  return state.apply(core::start_deployment(state.cluster(), state, name));
}

Result<v1::IntentReply> restart_deployment(State& state, const std::string& name, bool skip_drain) {
  return state.apply(core::restart_deployment(state.cluster(), state, name, skip_drain));
}

Result<v1::IntentReply> roll_back_deployment(State& state, const std::string& name, uint32_t revision) {
  return state.apply(core::roll_back_deployment(state.cluster(), state, name, revision));
}

Result<v1::IntentReply> stop_deployment(State& state, const std::string& name, bool skip_drain) {
  return state.apply(core::stop_deployment(state.cluster(), name, skip_drain));
}

Result<v1::IntentReply> remove_deployment(State& state, const std::string& name, bool skip_drain) {
  return state.apply(core::remove_deployment(state.cluster(), name, skip_drain));
}

}  // namespace sparkd::daemon
