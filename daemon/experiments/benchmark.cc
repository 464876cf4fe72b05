#include "daemon/experiments/benchmark.h"

#include "core/experiments/experiment.h"
#include "core/experiments/observer.h"
#include "core/experiments/orders.h"
#include "core/experiments/results.h"
#include "core/experiments/setup.h"
#include "core/experiments/sweep.h"
#include "core/model/fault.h"
#include "core/model/names.h"
#include "core/plan/job.h"
#include "core/reconcile/jobs.h"
#include "core/reconcile/serving.h"
#include "daemon/experiments/variant_engine.h"
#include "daemon/handlers/deployments.h"
#include "daemon/handlers/intents.h"
#include "daemon/handlers/jobs.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

// One point, from the start of its job to its result.
class Measurement {
 public:
  Measurement(Workbench& bench, v1::Variant& variant, int index)
      : bench_(bench),
        controller_(bench.controller),
        variant_(variant),
        index_(index),
        point_(*variant.mutable_points(index)),
        job_(core::job_of(bench.experiment, "tool")) {}

  Result<> take() {
    if (point_.job_attempt().empty()) {
      TRY(begin());
    } else {
      point_.add_notes("the controller was restarted meanwhile, so sparkd's own observations cover only a part");
    }
    bench_.tell(fmt::format("{}: {}", variant_.label(), core::describe(point_.order())));
    const v1::WorkloadStatus job = TRY(await_end());
    const Harvest harvest = bench_.harvest(job);
    point_.set_output_digest(harvest.digest);
    const Result<bool> whole = harvest.outcome.and_then(
        [&] { return core::read_result(harvest.file("result.json"), core::reasoning_of(variant_.setup()), point_); });
    TRY(await_reading(!whole.value_or(false)));
    *point_.mutable_observed() = observer_.observed();
    if (!whole.value_or(false)) TRY(check_engine());
    hopeless = !whole && (harvest.files.contains("failure") || harvest.digest.empty()) && job.exit_status() != 124 &&
               job.exit_status() != 137;
    if (!whole && job.exit_status() == 124 && point_.order().timeout_s() > 0)
      return fail(fmt::format("it took longer than its limit of {} s", point_.order().timeout_s()),
                  "begin again with a longer --timeout");
    return whole.map([](bool /*whole*/) {});
  }

  // The variant's other points would fail in the same way.
  bool hopeless = true;

 private:
  const v1::Group* engine(const core::Cluster& cluster) const {
    const v1::Group* group = core::serving_group(cluster, variant_.setup().deployment());
    return group != nullptr && (point_.engine_attempt().empty() || group->attempt().id() == point_.engine_attempt())
               ? group
               : nullptr;
  }

  // False once the engine has gone.
  bool observe(const core::Cluster& cluster) {
    const v1::Group* group = engine(cluster);
    if (group == nullptr) return !variant_.url().empty();
    const auto now = platform::monotonic_time();
    const core::EngineBoard::Readings readings = controller_.engines.readings(cluster, now);
    const auto reading = std::ranges::find_if(readings, [&](const auto& it) {
      return it->workload == variant_.setup().deployment() && it->node == cluster.node(group->nodes(0)).node.name();
    });
    observer_.see(cluster, *group, reading != readings.end() ? reading->get() : nullptr, now);
    has_metrics_ = !group->attempt().plan().ranks(0).release().probe().metrics_path().empty();
    if (reading != readings.end() && (*reading)->trouble.empty()) read_at_ms_ = (*reading)->agent_ms;
    return true;
  }

  // The engine's counters lag. So does word of its end, which is worth a wait where requests have failed.
  Result<> await_reading(bool suspicious) {
    if (!variant_.url().empty()) return {};
    const std::optional<int64_t> before = read_at_ms_;
    return bench_.await(
        [&](const core::Cluster& cluster) {
          return !observe(cluster) || (!suspicious && (!has_metrics_ || read_at_ms_ != before));
        },
        5s);
  }

  Result<platform::Tree> job_files() const {
    platform::Tree files;
    for (const v1::Blob& file : point_.order().files())
      files[core::name_from(file.name())].content = TRY(controller_.blobs.get(file.digest()));
    return files;
  }

  Result<> submit(platform::Tree files) {
    State& state = controller_.state;
    const v1::Point::Order& order = point_.order();
    const v1::Group* group = engine(state.cluster());
    if (group == nullptr && variant_.url().empty())
      return bad_input("the engine ended before the point began", "see `sparkd events`");
    const v1::Launch served =
        group != nullptr ? *TRY(state.launch(variant_.setup().deployment(), group->revision())) : v1::Launch();
    v1::Launch launch = TRY(core::tool_launch(served, variant_.tool_options(), order.tool()));
    if (group != nullptr)
      core::target_deployment(state.cluster().node(group->nodes(0)).node.name(), *group, served, launch);
    v1::Outcome pins;
    if (group != nullptr && launch.sandbox().image() == served.sandbox().image()) pins = group->outcome();
    v1::Revision revision;
    *revision.mutable_launch() = TRY(bench_.equip(
        launch, std::move(files), core::tool_command(Workbench::kJobFolder, variant_, index_, bench_.experiment.seed()),
        order.timeout_s()));
    point_.set_job_attempt(TRY(store_job(controller_, job_, revision, pins)).attempt());
    if (group != nullptr) point_.set_engine_attempt(group->attempt().id());
    return {};
  }

  Result<> begin() {
    TRY(bench_.clear(job_));
    TRY(variant_.url().empty() ? bring_up(bench_, variant_) : bench_.clear(core::engine_of(bench_.experiment)));
    TRY(await_reading(false));
    point_.set_began_unix_ms(platform::unix_ms());
    const platform::Tree files = TRY(job_files());
    TRY(bench_.insist([&] { return with_state(controller_, [&](State& /*state*/) { return submit(files); }); }));
    return bench_.save();
  }

  Result<v1::WorkloadStatus> await_end() {
    v1::WorkloadStatus job;
    const auto has_ended = [&](const core::Cluster& cluster) {
      job = find_job(cluster, job_);
      if (!job.reason().empty() && !job.has_fault()) controller_.experiments.activity = "waiting: " + job.reason();
      return job.name().empty() || core::has_ended(job);
    };
    bool serves = true;
    TRY(bench_.await([&](const core::Cluster& cluster) {
      serves = observe(cluster);
      return has_ended(cluster) || !serves;
    }));
    if (!serves && !job.name().empty()) {
      (void)stop_deployment(controller_, job_);
      TRY(bench_.await(has_ended));
    }
    if (job.name().empty() || (serves && job.phase() == v1::Phase::STOPPED)) return bench_.give_way();
    // Some choices are logged only at the first requests.
    controller_.loop.call([&] {
      if (engine(controller_.state.cluster()) != nullptr) refresh_setup(controller_.state, variant_);
    });
    return job;
  }

  // Its first cause is known once every rank has ended.
  Result<> check_engine() {
    const std::string& name = variant_.setup().deployment();
    bool serves = true;
    std::optional<v1::Incident> incident;
    TRY(bench_.await(
        [&](const core::Cluster& cluster) {
          serves = observe(cluster);
          if (serves || !cluster.workloads.contains(name)) return true;
          const v1::Workload& workload = cluster.workloads.at(name);
          const auto found = std::ranges::find(workload.incidents(), point_.engine_attempt(), &v1::Incident::attempt);
          if (found != workload.incidents().end()) incident = *found;
          return std::ranges::none_of(workload.groups(), [&](const v1::Group& it) {
            return it.attempt().id() == point_.engine_attempt() && it.attempt().stage() != v1::Attempt::ENDED;
          });
        },
        60s));
    if (serves) return {};
    hopeless = false;
    if (!incident && name == core::engine_of(bench_.experiment)) return bench_.give_way();
    if (!incident) return fail(name + " was stopped or replaced meanwhile", "resume the benchmark once it serves");
    point_.set_ending(incident->ending());
    Error error = core::to_error(incident->fault());
    error.cause = "the engine failed: " + error.cause;
    if (core::contains(error.remedy, core::engine_of(bench_.experiment)))
      error.remedy = "resuming tries the point again";
    return Failure(error);
  }

  Workbench& bench_;
  Controller& controller_;
  v1::Variant& variant_;
  const int index_;
  v1::Point& point_;
  const std::string job_;
  core::RunObserver observer_;
  bool has_metrics_ = false;
  std::optional<int64_t> read_at_ms_;
};

void skip(v1::Point& point, const std::string& reason) {
  point.set_state(v1::Point::SKIPPED);
  point.add_notes(reason);
}

Result<> measure_point(Workbench& bench, v1::Variant& variant, int index) {
  v1::Point& point = *variant.mutable_points(index);
  if (const auto reason = core::reason_to_skip(variant, index, bench.experiment.stops_at_knee())) {
    skip(point, *reason);
    return bench.save();
  }
  Measurement measurement(bench, variant, index);
  const Result<> taken = measurement.take();
  if (!taken && bench.halted()) return Failure(taken.error());
  point.set_state(taken ? v1::Point::MEASURED : v1::Point::FAILED);
  point.set_ended_unix_ms(platform::unix_ms());
  if (taken) return bench.save();
  point.clear_rows();
  *point.mutable_fault() = core::to_fault(taken.error());
  for (v1::Point& other : *variant.mutable_points()) {
    const bool shares_cause = point.job_attempt().empty() || other.order().tool() == point.order().tool();
    if (measurement.hopeless && shares_cause && other.state() == v1::Point::PENDING)
      skip(other, "it would fail as the one before did");
  }
  bench.record(core::EventType::kPointFailed,
               fmt::format("{}: {}: {}", variant.label(), core::describe(point.order()), one_line(taken.error())),
               v1::Event::WARNING);
  return bench.save();
}

}  // namespace

Result<> measure_variants(Workbench& bench) {
  for (v1::Variant& variant : *bench.experiment.mutable_variants()) {
    for (int index = 0; index < variant.points_size(); ++index) {
      if (variant.points(index).state() == v1::Point::PENDING) TRY(measure_point(bench, variant, index));
    }
  }
  return {};
}

}  // namespace sparkd::daemon
