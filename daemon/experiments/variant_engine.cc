#include "daemon/experiments/variant_engine.h"

#include "core/control/deploy.h"
#include "core/control/ports.h"
#include "core/experiments/experiment.h"
#include "core/experiments/setup.h"
#include "core/model/fault.h"
#include "core/model/phase.h"
#include "core/plan/changes.h"
#include "core/reconcile/serving.h"
#include "core/reconcile/status.h"
#include "daemon/handlers/deployments.h"
#include "daemon/handlers/experiments.h"
#include "platform/version.h"

namespace sparkd::daemon {
namespace {

v1::WorkloadStatus status_of(const core::Cluster& cluster, const std::string& name) {
  return cluster.workloads.contains(name) ? core::workload_status(cluster, cluster.workloads.at(name), 0)
                                          : v1::WorkloadStatus();
}

std::string find_same_deployment(State& state, const v1::Experiment& experiment, const v1::Variant& variant,
                                 const v1::Launch& launch) {
  for (const auto& [name, workload] : state.cluster().workloads) {
    const v1::Group* group = core::serving_group(workload);
    const v1::Launch* own = group != nullptr ? state.launch(name, group->revision()).value_or(nullptr) : nullptr;
    if (own == nullptr || core::is_made_by(experiment, name)) continue;
    const Result<v1::DeployRequest> request = deploy_request(state, request_for(variant, name));
    const std::optional<core::Resolved> moved = request && own->wanted_port() == launch.port()
                                                    ? core::on_port(state.cluster(), *request, own->port())
                                                    : std::nullopt;
    if (core::describe_changes(*own, moved ? moved->launch : launch).empty()) return name;
  }
  return "";
}

// A restart would hide a crash, and no request may load or evict the engine.
void make_measurable(v1::RunRequest& request) {
  for (const auto& [key, value] :
       {std::pair("max_restarts", "0"), {"on_demand", "false"}, {"idle_timeout_s", "0"}, {"replicas", "1"}}) {
    v1::Setting& setting = *request.mutable_bundle()->mutable_options()->add_overrides();
    setting.set_key(fmt::format("sparkd.{}", key));
    setting.set_value(value);
  }
}

// An optimization's trials have the very image and model of its deployment.
Result<> launch_own(ExperimentContext& context, const v1::Variant& variant, const v1::Launch& launch) {
  v1::RunRequest request = request_for(variant, core::engine_of(context.experiment));
  std::optional<v1::Outcome> pins;
  if (context.experiment.has_optimization()) {
    const std::string& name = context.experiment.optimization().request().deployment();
    pins = TRY(context.control.call([&](State& state) -> Result<v1::Outcome> {
      request.set_force(TRY(core::find_target(state.cluster(), name))->forced());
      return core::present_versions(state.cluster(), state, name, launch);
    }));
  } else {
    make_measurable(request);
  }
  TRY(context.retry([&] {
    return run_deployment(context.control, context.blobs, request, pins).map([](const v1::IntentReply& /*reply*/) {});
  }));
  *context.experiment.mutable_engine() = launch;
  return context.save();
}

// Returns the name of the deployment that serves the variant, or is about to.
Result<std::string> ensure_deployment(ExperimentContext& context, const v1::Variant& variant) {
  std::string own = core::engine_of(context.experiment);
  if (!variant.deployment().empty()) return context.remove_workload(own).map([&] { return variant.deployment(); });
  const v1::Launch launch = TRY(resolve_variant(context.control, context.blobs, variant)).launch;
  if (context.experiment.has_engine()) {
    const v1::WorkloadStatus status = context.control.read(status_of, own);
    if (core::has(std::array{v1::Phase::NO_PHASE, v1::Phase::STOPPING, v1::Phase::STOPPED, v1::Phase::REMOVING},
                  status.phase()))
      return context.stop_by_user();
    // A start that has failed is not made again: it may have been what took the head down.
    const bool crashed = status.phase() == v1::Phase::FAILED && status.has_last_start_seconds();
    if (!crashed && core::describe_changes(context.experiment.engine(), launch).empty()) return own;
  }
  TRY(context.remove_workload(own));
  std::string same = context.control.call(find_same_deployment, context.experiment, variant, launch);
  if (!same.empty() && !context.experiment.has_optimization()) return same;
  return launch_own(context, variant, launch).map([&] { return own; });
}

Result<> await_serving(ExperimentContext& context, const std::string& name, const std::string& label,
                       const Look& look) {
  const bool own = name == core::engine_of(context.experiment);
  v1::WorkloadStatus status;
  bool given_up = false;
  TRY(context.await([&](const core::Cluster& cluster) {
    status = status_of(cluster, name);
    given_up = own && !status.groups().empty() && !look(cluster);
    if (given_up) return true;
    if (own && status.phase() == v1::Phase::READY && core::is_rolling_out(cluster.workloads.at(name))) return false;
    if (status.groups().empty() || status.reason_code() == v1::WorkloadStatus::WANTS_KEY) return true;
    const auto& ranks = status.groups(0).ranks();
    if (status.phase() == v1::Phase::FAILED) return std::ranges::none_of(ranks, core::is_awaited);
    const std::string& detail = status.reason().empty() ? ranks[0].activity() : status.reason();
    if (!core::has(std::array{v1::Phase::PREPARING, v1::Phase::STARTING, v1::Phase::RESTARTING}, status.phase()))
      return true;
    context.set_activity(
        fmt::format("{}: {}{}{}", label, core::name_of(status.phase()), detail.empty() ? "" : ": ", detail));
    return false;
  }));
  if (given_up) return fail("its start was given up");
  if (status.phase() == v1::Phase::READY)
    return own && status.rollout().has_fault() ? Result<>(Failure(core::to_error(status.rollout().fault())))
                                               : Result<>();
  if (own && status.phase() != v1::Phase::FAILED && status.reason_code() != v1::WorkloadStatus::WANTS_KEY)
    return context.stop_by_user();
  if (!own)
    return fail(name + " does not serve any more", fmt::format("see `sparkd why {}`; start it, and resume", name));
  Error error = core::to_error(status.fault());
  if (status.fault().see_log()) error.remedy = "mend the cause; `sparkd run` with the same options keeps the whole log";
  TRY(context.remove_workload(name));
  return Failure(error);
}

}  // namespace

Result<> start_variant(ExperimentContext& context, v1::Variant& variant, const Look& look) {
  const std::string name = TRY(ensure_deployment(context, variant));
  TRY(await_serving(context, name, variant.label(), look));
  return context.control.call([&](State& state) -> Result<> {
    const v1::Group* group = core::serving_group(state.cluster(), name);
    if (group == nullptr) return fail("the engine ended as soon as it was ready", "see `sparkd events`");
    if (!variant.deployment().empty()) {
      const v1::Revision revision = TRY(state.store().revision(name, group->revision()));
      if (core::is_measured(variant) && variant.setup().revision() != group->revision())
        return fail(name + " has been replaced since the first points were measured", "begin a new benchmark");
      *variant.mutable_bundle() = revision.bundle();
      *variant.mutable_tuned()->mutable_files() = revision.launch().tuned();
    }
    variant.mutable_setup()->set_deployment(name);
    refresh_setup(state, variant);
    return {};
  });
}

void refresh_setup(State& state, v1::Variant& variant) {
  const auto found = state.cluster().workloads.find(variant.setup().deployment());
  const v1::Group* group = found != state.cluster().workloads.end() ? core::serving_group(found->second) : nullptr;
  const v1::Launch* launch =
      group != nullptr ? state.launch(found->first, group->revision()).value_or(nullptr) : nullptr;
  if (launch == nullptr) return;
  *variant.mutable_setup() = core::describe_setup(state.cluster(), found->second, *launch);
  variant.mutable_setup()->set_version(platform::version());
}

}  // namespace sparkd::daemon
