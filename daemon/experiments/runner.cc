#include "daemon/experiments/runner.h"

#include "core/experiments/experiment.h"
#include "core/model/fault.h"
#include "daemon/experiments/benchmark.h"
#include "daemon/experiments/optimization.h"
#include "daemon/experiments/tuning.h"
#include "platform/clock.h"
#include "platform/log.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

// Marks the next experiment as running in the same turn of the loop, so that no handler takes it for a queued one.
Result<std::optional<v1::Experiment>> take_next(const core::Cluster& cluster, ExperimentRegistry& registry) {
  const v1::Experiment* next = registry.next();
  if (next == nullptr || cluster.held) return std::nullopt;
  v1::Experiment experiment = *next;
  registry.activity.clear();
  if (experiment.phase() == v1::Experiment::RUNNING) return experiment;
  experiment.set_phase(v1::Experiment::RUNNING);
  experiment.set_seed(static_cast<uint32_t>(platform::unix_ns()));
  const core::Strings online = cluster.online_nodes();
  experiment.mutable_nodes()->Assign(online.begin(), online.end());
  TRY(registry.save(experiment));
  return experiment;
}

// An experiment that has measured nothing fails with its first point's error.
Result<> check_measured(const v1::Experiment& experiment) {
  std::vector<Error> failures;
  bool has_results = false;
  for (const v1::Variant& variant : experiment.variants()) {
    has_results = has_results || core::is_measured(variant);
    for (const v1::Point& point : variant.points()) {
      if (point.has_fault()) failures.push_back(core::to_error(point.fault()));
    }
  }
  if (failures.empty()) return {};
  if (!has_results) return Failure(failures.front());
  return fail(fmt::format("{} of {} failed, the first with: {}", core::count_of(failures.size(), "point"),
                          experiment.name(), failures.front().cause),
              "the others are kept; to try again, run " + core::resume_command(experiment));
}

Result<> carry_out(ExperimentContext& context) {
  if (context.experiment.has_optimization()) return run_optimization(context);
  TRY(context.experiment.has_tuning() ? run_tuning(context) : measure_variants(context));
  return check_measured(context.experiment);
}

Result<> clean_up(ExperimentContext& context, bool stopped) {
  context.begin_cleanup();
  context.set_activity("tidying up");
  TRY(stop_shards(context));
  const core::Strings names = context.control.read([&](const core::Cluster& cluster) {
    core::Strings own{core::engine_of(context.experiment)};
    for (const auto& [name, workload] : cluster.workloads) {
      if (core::is_made_by(context.experiment, name)) own.push_back(name);
    }
    return own;
  });
  for (const std::string& name : names) TRY(context.remove_workload(name));
  return context.experiment.has_optimization() ? return_deployment(context, !stopped) : Result<>();
}

std::string outcome_of(const v1::Optimization& optimization) {
  constexpr std::array kVerdicts{"", ": better settings were found", ": nothing better was found",
                                 ": the budget ended before a verdict"};
  return std::string(kVerdicts.at(optimization.verdict())) +
         (optimization.applied_revision() > 0 ? ", and are applied" : "");
}

Result<> finish(ExperimentContext& context, bool stopped) {
  v1::Experiment& experiment = context.experiment;
  experiment.set_phase(stopped                  ? v1::Experiment::STOPPED
                       : experiment.has_fault() ? v1::Experiment::FAILED
                                                : v1::Experiment::SUCCEEDED);
  experiment.set_ended_unix_ms(platform::unix_ms());
  if (experiment.has_fault()) {
    context.record(core::EventType::kExperimentFailed, one_line(core::to_error(experiment.fault())), v1::Event::ERROR);
  } else if (stopped) {
    context.record(core::EventType::kExperimentStopped, "it is stopped, and can be resumed");
  } else {
    context.record(core::EventType::kExperimentDone, "it is done" + outcome_of(experiment.optimization()));
  }
  return context.registry.call([&](ExperimentRegistry& registry) {
    const bool unwanted = registry.all().at(experiment.name()).goal() == v1::Experiment::REMOVE;
    return unwanted ? registry.remove(experiment.name()) : registry.save(experiment);
  });
}

// Runs the next experiment to its end. After an error, the next call starts again from what was saved.
Result<> run_next(const ExperimentServices& services, const std::stop_token& stop) {
  if (services.registry.call(&ExperimentRegistry::is_idle)) return {};
  services.control.await_nodes();
  const std::optional<v1::Experiment> next = TRY(services.control.read(take_next, services.registry));
  if (!next) return {};
  ExperimentContext context(services, *next, stop);
  bool stopped = next->goal() != v1::Experiment::GO_ON;
  if (!stopped && !next->has_fault()) {
    const Result<> done = carry_out(context);
    stopped = !done && context.interrupted();
    if (stopped && context.goal() == v1::Experiment::GO_ON) return Failure(done.error());
    if (!done && !stopped) *context.experiment.mutable_fault() = core::to_fault(done.error());
    TRY(context.save());
  }
  TRY(clean_up(context, stopped));
  return finish(context, stopped);
}

}  // namespace

std::jthread run_experiments(const ExperimentServices& services) {
  return services.control.watch([services](const std::stop_token& stop) {
    const Result<> done = run_next(services, stop);
    if (done || stop.stop_requested()) return;
    services.registry.call([&](ExperimentRegistry& it) { it.activity = "waiting: " + one_line(done.error()); });
    platform::log_warning("an experiment waits: {}", one_line(done.error()));
    platform::pause(stop, 10s);
  });
}

}  // namespace sparkd::daemon
