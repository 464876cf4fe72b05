#include "daemon/handlers/experiments.h"

#include "core/experiments/experiment.h"
#include "core/experiments/setup.h"
#include "core/experiments/tuning_target.h"
#include "core/optimize/plan.h"
#include "core/plan/changes.h"
#include "daemon/handlers/deployments.h"
#include "daemon/handlers/optimization.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

// Copies a variant of an earlier experiment. Its deployment may serve something else by now, so only the bundle is
// kept.
Result<> copy_source(const ExperimentRegistry& registry, v1::Variant& variant) {
  const core::Strings parts = core::split(variant.source(), '/');
  const v1::Experiment& source = *TRY(registry.find(parts.front()));
  if (source.has_optimization())
    return bad_input(source.name() + " is an optimization",
                     "run `sparkd optimize` again, or `sparkd bench` on the deployment");
  v1::Variant copy = source.variants(TRY(core::find_variant(source, parts.back())));
  if (!copy.has_bundle() && copy.url().empty() && copy.deployment().empty())
    return bad_input(source.name() + " has not got as far as its benchmark", "run " + core::resume_command(source));
  if (copy.has_bundle()) copy.clear_deployment();
  copy.clear_setup();
  copy.clear_notes();
  *copy.mutable_points() = variant.points();
  variant = copy;
  return {};
}

Result<> complete_variant(State& state, const ExperimentRegistry& registry, v1::Variant& variant) {
  const core::Cluster& cluster = state.cluster();
  if (!variant.source().empty()) TRY(copy_source(registry, variant));
  if (const std::string& name = variant.deployment(); !name.empty()) {
    const v1::Group& group = *TRY(core::find_target(cluster, name));
    if (!core::is_active(group) || cluster.workloads.at(name).kind() != v1::Workload::SERVICE)
      return fail(name + " does not serve", fmt::format("run `sparkd start {}`, or give the path of its recipe", name));
  }
  for (const std::string& node : variant.tool_options().nodes()) TRY(at("--node", core::find_node(cluster, node)));
  TRY(core::tool_launch({}, variant.tool_options(), v1::Point::LLAMA_BENCHY));
  if (variant.has_tuned()) return {};
  for (const v1::Blob& file : TRY(state.store().tuned())) *variant.mutable_tuned()->add_files() = file;
  return {};
}

Result<v1::Launch> launch_of(const ControlHandle& control, const platform::BlobStore& blobs, const v1::Tuning& tuning) {
  v1::Variant variant;
  *variant.mutable_bundle() = tuning.bundle();
  return TRY(resolve_variant(control, blobs, variant)).launch;
}

// Returns the name of an unfinished tuning that was asked to do the same, or an empty string.
std::string find_unfinished(const ControlHandle& control, const platform::BlobStore& blobs,
                            OnLoop<ExperimentRegistry> registry, const v1::Experiment& wanted,
                            const v1::Launch& launch) {
  const std::vector<v1::Experiment> unfinished = registry.call([&](const ExperimentRegistry& experiments) {
    std::vector<v1::Experiment> found;
    for (const auto& [name, it] : experiments.all()) {
      const bool has_work = !core::has_ended(it) || !it.tuning().configs().empty() ||
                            (it.phase() == v1::Experiment::STOPPED && !it.tuning().digest().empty());
      if (it.has_tuning() && has_work && (wanted.name().empty() || wanted.name() == name)) found.push_back(it);
    }
    return found;
  });
  const v1::Tuning& asked = wanted.tuning();
  for (const v1::Experiment& other : unfinished) {
    const Result<v1::Launch> own = launch_of(control, blobs, other.tuning());
    if (own && core::describe_changes(*own, launch).empty() &&
        std::ranges::equal(asked.asked_batch_sizes(), other.tuning().asked_batch_sizes()) &&
        (!asked.has_tuner() || asked.tuner().digest() == other.tuning().tuner().digest()))
      return other.name();
  }
  return "";
}

// A resumed tuning takes the new request's options, and keeps its timings.
v1::Experiment with_new_options(v1::Experiment earlier, const v1::Experiment& wanted) {
  if (!earlier.tuning().digest().empty()) return earlier;
  *earlier.mutable_tuning()->mutable_nodes() = wanted.tuning().nodes();
  earlier.mutable_tuning()->set_config_timeout_s(wanted.tuning().config_timeout_s());
  *earlier.mutable_variants() = wanted.variants();
  earlier.set_stops_at_knee(wanted.stops_at_knee());
  return earlier;
}

Result<> complete_tuning(const core::Cluster& cluster, const ExperimentRegistry& registry, v1::Experiment& experiment) {
  for (std::string& node : *experiment.mutable_tuning()->mutable_nodes())
    node = TRY(at("--worker", core::find_node(cluster, node)));
  if (!registry.is_idle() || !core::idle_nodes(cluster, experiment).empty()) return {};
  return fail("no node is idle, and whatever else runs on one would spoil its timings",
              "`sparkd status` shows what to stop");
}

Result<> check_not_under_way(const ExperimentRegistry& registry, const v1::Experiment& wanted) {
  const std::string& deployment = wanted.optimization().request().deployment();
  for (const auto& [name, other] : registry.all()) {
    if (!core::has_ended(other) && other.optimization().request().deployment() == deployment)
      return fail(fmt::format("{} is already being optimized, by {}", deployment, name),
                  fmt::format("`sparkd optimize wait {0}` follows it, and `sparkd optimize stop {0}` stops it", name));
  }
  return {};
}

Result<v1::ExperimentStatus> store_new(const core::Cluster& cluster, ExperimentRegistry& registry,
                                       v1::Experiment experiment) {
  if (registry.all().size() >= ExperimentRegistry::kMaxExperiments)
    return fail(fmt::format("there are {} benchmarks, tunings and optimizations, which is the limit",
                            ExperimentRegistry::kMaxExperiments),
                "remove some with `sparkd bench rm`");
  uint32_t number = 1;
  for (const auto& [name, other] : registry.all()) number = std::max(number, other.number() + 1);
  const auto is_taken = [&] {
    return registry.all().contains(experiment.name()) || std::ranges::any_of(cluster.workloads, [&](const auto& it) {
             return core::is_made_by(experiment, it.first);
           });
  };
  if (!experiment.name().empty() && is_taken())
    return bad_input(fmt::format("the name {} is taken", experiment.name()),
                     fmt::format("give another --name, or run `sparkd bench rm {}`", experiment.name()));
  experiment.set_number(number);
  while (experiment.name().empty() || is_taken())
    experiment.set_name(fmt::format("{}-{}", core::kind_of(experiment), number++));
  experiment.set_created_unix_ms(platform::unix_ms());
  TRY(registry.save(experiment));
  return registry.status(registry.all().at(experiment.name()));
}

Result<> steer(ExperimentRegistry& registry, v1::Experiment experiment, v1::Experiment::Goal goal) {
  if (goal == v1::Experiment::GO_ON) {
    if (experiment.goal() != v1::Experiment::GO_ON && !core::has_ended(experiment))
      return fail(experiment.name() + " is still stopping", "try again in a moment");
    if (!core::has_ended(experiment)) return {};
    core::resume(experiment);
  } else if (experiment.phase() == v1::Experiment::RUNNING) {
    experiment.set_goal(std::max(goal, experiment.goal()));
  } else if (goal == v1::Experiment::REMOVE) {
    return registry.remove(experiment.name());
  } else if (experiment.phase() == v1::Experiment::QUEUED) {
    experiment.set_phase(v1::Experiment::STOPPED);
    experiment.set_ended_unix_ms(platform::unix_ms());
  }
  return registry.save(experiment);
}

}  // namespace

Result<v1::ExperimentStatus> submit_experiment(const ControlHandle& control, const platform::BlobStore& blobs,
                                               OnLoop<ExperimentRegistry> registry, const v1::Experiment& request) {
  v1::Experiment experiment = TRY(core::accept_experiment(request));
  if (experiment.has_optimization())
    *experiment.mutable_optimization() = TRY(plan_optimization(control, request.optimization().request()));
  for (const std::string& digest : core::digests_of(experiment)) {
    if (!blobs.has(digest)) return bad_input("a file has not been uploaded", "send it with PutBlob first", digest);
  }
  for (v1::Variant& variant : *experiment.mutable_variants()) {
    TRY(control.change([&](State& state) { return complete_variant(state, *registry, variant); }));
    if (!experiment.has_tuning() && variant.deployment().empty() && variant.url().empty())
      TRY(at(variant.label(), resolve_variant(control, blobs, variant)));
  }
  std::string unfinished;
  if (experiment.has_tuning()) {
    const v1::Launch launch = TRY(launch_of(control, blobs, experiment.tuning()));
    TRY(at(launch.recipe_name(), core::check_tunable(launch)));
    unfinished = find_unfinished(control, blobs, registry, experiment, launch);
  }
  const auto store = [&](State& state) -> Result<v1::ExperimentStatus> {
    if (experiment.has_tuning()) TRY(complete_tuning(state.cluster(), *registry, experiment));
    if (experiment.has_optimization()) TRY(check_not_under_way(*registry, experiment));
    if (unfinished.empty()) return store_new(state.cluster(), *registry, experiment);
    TRY(steer(*registry, with_new_options(*TRY(registry->find(unfinished)), experiment), v1::Experiment::GO_ON));
    return registry->status(registry->all().at(unfinished));
  };
  v1::ExperimentStatus stored = TRY(control.change(store));
  control.record(core::EventType::kExperiment, stored.name() + " is queued");
  return stored;
}

Result<v1::Experiment> preview_optimization(const ControlHandle& control, OnLoop<ExperimentRegistry> registry,
                                            const v1::Experiment& request) {
  v1::Experiment experiment = TRY(core::accept_experiment(request));
  *experiment.mutable_optimization() = TRY(plan_optimization(control, request.optimization().request()));
  TRY(registry.call(check_not_under_way, experiment));
  return core::without_secrets(experiment);
}

Result<v1::Experiment> get_experiment(const ExperimentRegistry& registry, const std::string& name) {
  return core::without_secrets(*TRY(registry.find(name)));
}

Result<v1::Experiments> list_experiments(const ExperimentRegistry& registry, const std::string& name) {
  const std::vector<v1::ExperimentStatus> all =
      name.empty() ? registry.statuses() : std::vector(1, registry.status(*TRY(registry.find(name))));
  v1::Experiments reply;
  reply.mutable_experiments()->Assign(all.begin(), all.end());
  return reply;
}

Result<> steer_experiment(State& state, ExperimentRegistry& registry, const v1::SteerRequest& request) {
  const v1::Experiment& experiment = *TRY(registry.find(request.name()));
  if (experiment.has_optimization() && core::has_ended(experiment) && request.goal() == v1::Experiment::GO_ON) {
    TRY(check_not_under_way(registry, experiment));
    TRY(core::check_as_planned(state.cluster(), state, experiment.optimization()));
  }
  TRY(steer(registry, experiment, request.goal()));
  const std::string goal = core::replace_all(core::lower(v1::Experiment::Goal_Name(request.goal())), "_", " ");
  state.record(core::EventType::kExperiment, "", fmt::format("{} is told to {}", request.name(), goal),
               v1::Event::INFO);
  return {};
}

v1::RunRequest request_for(const v1::Variant& variant, const std::string& name) {
  v1::RunRequest request;
  request.set_name(name);
  *request.mutable_bundle() = variant.bundle();
  *request.mutable_tuned() = variant.tuned();
  return request;
}

Result<core::Resolved> resolve_variant(const ControlHandle& control, const platform::BlobStore& blobs,
                                       const v1::Variant& variant) {
  core::Resolved resolved = TRY(resolve_uploaded(control, blobs, request_for(variant, "variant")));
  TRY(check_serves(resolved));
  return resolved;
}

}  // namespace sparkd::daemon
