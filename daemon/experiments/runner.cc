#include "daemon/experiments/runner.h"

#include "core/experiments/experiment.h"
#include "core/model/fault.h"
#include "daemon/experiments/benchmark.h"
#include "daemon/experiments/tuning.h"
#include "daemon/handlers/intents.h"
#include "platform/clock.h"
#include "platform/log.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

// Marks it in the same turn of the loop, so that no verb takes it for one that still waits.
Result<std::optional<v1::Experiment>> take_next(Controller& controller) {
  const core::Cluster& cluster = controller.state.cluster();
  const v1::Experiment* next = controller.experiments.next();
  if (next == nullptr || cluster.held || controller.sessions.awaits_first_reports(Sessions::Clock::now()))
    return std::nullopt;
  v1::Experiment experiment = *next;
  controller.experiments.activity.clear();
  if (experiment.phase() == v1::Experiment::RUNNING) return experiment;
  experiment.set_phase(v1::Experiment::RUNNING);
  experiment.set_seed(static_cast<uint32_t>(platform::unix_ns()));
  const core::Strings online = cluster.online_nodes();
  experiment.mutable_nodes()->Assign(online.begin(), online.end());
  TRY(controller.experiments.save(experiment));
  return experiment;
}

// One that has measured nothing fails as its first point did.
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
              "the others are kept; to try again, resume it");
}

Result<> tidy_up(Workbench& bench) {
  bench.wind_up();
  bench.tell("tidying up");
  TRY(recall_shards(bench));
  const core::Strings names = bench.controller.loop.call([&] {
    core::Strings own{core::engine_of(bench.experiment)};
    for (const auto& [name, workload] : bench.controller.state.cluster().workloads) {
      if (core::is_made_by(bench.experiment, name)) own.push_back(name);
    }
    return own;
  });
  for (const std::string& name : names) TRY(bench.clear(name));
  return {};
}

Result<> finish(Workbench& bench, bool stopped) {
  v1::Experiment& experiment = bench.experiment;
  experiment.set_phase(stopped                  ? v1::Experiment::STOPPED
                       : experiment.has_fault() ? v1::Experiment::FAILED
                                                : v1::Experiment::SUCCEEDED);
  experiment.set_ended_unix_ms(platform::unix_ms());
  if (experiment.has_fault()) {
    bench.record(core::EventType::kExperimentFailed, one_line(core::to_error(experiment.fault())), v1::Event::ERROR);
  } else if (stopped) {
    bench.record(core::EventType::kExperimentStopped, "it is stopped, and can be resumed");
  } else {
    bench.record(core::EventType::kExperimentDone, "it is done");
  }
  return bench.controller.loop.call([&] {
    Registry& registry = bench.controller.experiments;
    const bool unwanted = registry.all().at(experiment.name()).goal() == v1::Experiment::REMOVE;
    return unwanted ? registry.remove(experiment.name()) : registry.save(experiment);
  });
}

// After an error, it is begun again from what was saved.
Result<> conduct(Controller& controller, const std::stop_token& stop) {
  const std::optional<v1::Experiment> next = TRY(controller.loop.call([&] { return take_next(controller); }));
  if (!next) return {};
  Workbench bench(controller, *next, stop);
  bool stopped = next->goal() != v1::Experiment::GO_ON;
  if (!stopped && !next->has_fault()) {
    const Result<> done = (next->has_tuning() ? carry_out_tuning(bench) : measure_variants(bench)).and_then([&] {
      return check_measured(bench.experiment);
    });
    stopped = !done && bench.halted();
    if (stopped && controller.loop.call([&] { return controller.experiments.all().at(next->name()).goal(); }) ==
                       v1::Experiment::GO_ON)
      return Failure(done.error());
    if (!done && !stopped) *bench.experiment.mutable_fault() = core::to_fault(done.error());
    TRY(bench.save());
  }
  TRY(tidy_up(bench));
  return finish(bench, stopped);
}

}  // namespace

std::jthread conduct_experiments(Controller& controller) {
  return std::jthread([&controller](const std::stop_token& stop) {
    const std::stop_callback wake(stop, [&] { controller.changes.notify(); });
    for (uint64_t seen = 0; !stop.stop_requested(); controller.changes.wait(seen, 1s)) {
      const Result<> done = conduct(controller, stop);
      if (done || stop.stop_requested()) continue;
      controller.loop.call([&] { controller.experiments.activity = "waiting: " + one_line(done.error()); });
      platform::log_warning("an experiment waits: {}", one_line(done.error()));
      platform::pause(stop, 10s);
    }
  });
}

}  // namespace sparkd::daemon
