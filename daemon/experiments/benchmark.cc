#include "daemon/experiments/benchmark.h"

#include "core/control/rollout.h"
#include "core/experiments/experiment.h"
#include "core/experiments/observer.h"
#include "core/experiments/orders.h"
#include "core/experiments/results.h"
#include "core/experiments/setup.h"
#include "core/experiments/sweep.h"
#include "core/experiments/trials.h"
#include "core/model/fault.h"
#include "core/model/names.h"
#include "core/model/startup.h"
#include "core/plan/job.h"
#include "core/reconcile/jobs.h"
#include "core/reconcile/ledger.h"
#include "core/reconcile/serving.h"
#include "daemon/experiments/variant_engine.h"
#include "daemon/handlers/deployments.h"
#include "daemon/handlers/jobs.h"
#include "daemon/handlers/optimization.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

// Measures one point, from the start of its job to its result.
class Measurement {
 public:
  Measurement(ExperimentContext& context, v1::Variant& variant, int index)
      : context_(context),
        variant_(variant),
        index_(index),
        point_(*variant.mutable_points(index)),
        job_(core::job_of(context.experiment, "tool")) {}

  Result<> run() {
    if (point_.job_attempt().empty()) {
      Result<> started = start_engine();
      if (!started && (context_.interrupted() || !point_.load().dropped())) return started;
      if (!started || (is_trial() && !core::needs_load(context_.experiment))) {
        *point_.mutable_observed() = observer_.observed();
        return {};
      }
      TRY(begin());
    } else {
      point_.add_notes("the controller was restarted meanwhile, so sparkd's own observations cover only a part");
    }
    context_.set_activity(
        fmt::format("{}: {}", variant_.label(), is_trial() ? "measuring" : core::describe(point_.order())));
    const v1::WorkloadStatus job = TRY(await_end());
    const JobOutput output = context_.read_output(job);
    point_.set_output_digest(output.digest);
    const Result<bool> complete = output.outcome.and_then(
        [&] { return core::read_result(output.file("result.json"), core::reasoning_of(variant_.setup()), point_); });
    TRY(await_reading(!complete.value_or(false)));
    *point_.mutable_observed() = observer_.observed();
    if (!complete.value_or(false)) TRY(check_engine());
    fails_variant = !complete && (output.files.contains("failure") || output.digest.empty()) &&
                    job.exit_status() != 124 && job.exit_status() != 137;
    if (!complete && job.exit_status() == 124 && point_.order().timeout_s() > 0)
      return fail(fmt::format("it took longer than its limit of {} s", point_.order().timeout_s()),
                  "begin again with a longer --timeout");
    return complete.map([](bool /*complete*/) {});
  }

  // After a failure, this says that the variant's other points would fail in the same way.
  bool fails_variant = true;

 private:
  bool is_trial() const { return point_.order().tool() == v1::Point::LOAD; }

  // A trial is judged by the memory of all its replicas, and of their starts too: loaders have frozen machines.
  void observe_replicas(const core::Cluster& cluster) {
    for (const std::string& name : core::replicas_of(cluster, core::engine_of(context_.experiment))) {
      const v1::Workload& replica = cluster.workload(name);
      if (const v1::Group* group = core::find_group(replica, v1::Group::TARGET); group != nullptr && is_trial()) {
        if (group->attempt().stage() != v1::Attempt::PREPARING) observer_.see_memory(cluster, *group);
        if (group->attempt().has_fault()) point_.set_ending(group->attempt().ending());
      }
    }
  }

  // Returns false once a trial's start has taken too long to win.
  bool follow_start(const core::Cluster& cluster) {
    observe_replicas(cluster);
    const v1::Group* group = core::find_target(cluster, core::engine_of(context_.experiment)).value_or(nullptr);
    if (!is_trial() || group == nullptr || group->attempt().stage() != v1::Attempt::RELEASED) return true;
    const double seconds = core::own_seconds(core::ledger_of(cluster, *group, platform::unix_ms()).whole());
    if (core::has_lost_start(context_.experiment.optimization(), seconds)) point_.mutable_load()->set_dropped(true);
    return !point_.load().dropped();
  }

  // The addresses of all but the first server of the experiment's own engine.
  core::Strings other_urls(const core::Cluster& cluster) const {
    core::Strings urls;
    for (const std::string& name : core::replicas_of(cluster, variant_.setup().deployment())) {
      const v1::Group* group = core::serving_group(cluster, name);
      if (group == nullptr) continue;
      if (name != variant_.setup().deployment()) urls.push_back(group->attempt().plan().endpoint() + "/v1");
      for (const std::string& endpoint : group->attempt().plan().other_endpoints()) urls.push_back(endpoint + "/v1");
    }
    return urls;
  }

  const v1::Group* engine(const core::Cluster& cluster) const {
    const v1::Group* group = core::serving_group(cluster, variant_.setup().deployment());
    return group != nullptr && (point_.engine_attempt().empty() || group->attempt().id() == point_.engine_attempt())
               ? group
               : nullptr;
  }

  // Samples the engine and its nodes. Returns false once the engine has gone.
  bool observe(const core::Cluster& cluster) {
    observe_replicas(cluster);
    const v1::Group* group = engine(cluster);
    if (group == nullptr) return !variant_.url().empty();
    const auto now = platform::monotonic_time();
    const core::EngineMetrics::Readings readings = context_.engines->readings(cluster, now);
    const auto reading = std::ranges::find_if(readings, [&](const auto& it) {
      return it->workload == variant_.setup().deployment() && it->node == cluster.node(group->nodes(0)).node.name();
    });
    observer_.see(cluster, *group, reading != readings.end() ? reading->get() : nullptr, now);
    has_metrics_ = !group->attempt().plan().ranks(0).release().probe().metrics_path().empty();
    if (reading != readings.end() && (*reading)->error.empty()) read_at_ms_ = (*reading)->agent_ms;
    return true;
  }

  // Waits for a fresh reading of the engine's counters, which lag. If requests have failed, it waits for word of a
  // crash.
  Result<> await_reading(bool requests_failed) {
    if (!variant_.url().empty()) return {};
    const std::optional<int64_t> before = read_at_ms_;
    return context_.await(
        [&](const core::Cluster& cluster) {
          return !observe(cluster) || (!requests_failed && (!has_metrics_ || read_at_ms_ != before));
        },
        5s);
  }

  Result<std::string> store_job_files() const {
    platform::Tree files;
    for (const v1::Blob& file : point_.order().files())
      files[core::name_from(file.name())].content = TRY(context_.blobs.get(file.digest()));
    if (is_trial())
      files["trial.json"].content = core::load_request(
          context_.experiment, context_.control.read([&](const core::Cluster& it) { return other_urls(it); }));
    return context_.store_scripts(std::move(files));
  }

  Result<> submit(State& state, const std::string& scripts) {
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
    *revision.mutable_launch() =
        TRY(script_job(launch, scripts, core::tool_command(kJobFolder, variant_, index_, context_.experiment.seed()),
                       order.timeout_s()));
    point_.set_job_attempt(TRY(store_job(state, job_, revision, pins)).attempt());
    if (group != nullptr) point_.set_engine_attempt(group->attempt().id());
    return {};
  }

  Result<> start_engine() {
    TRY(context_.remove_workload(job_));
    if (!variant_.url().empty()) return context_.remove_workload(core::engine_of(context_.experiment));
    TRY(start_variant(context_, variant_, [&](const core::Cluster& cluster) { return follow_start(cluster); }));
    if (!is_trial() && !variant_.has_weights())
      *variant_.mutable_weights() = ask_about_weights(context_.control, variant_.setup().deployment(), true);
    return {};
  }

  Result<> begin() {
    TRY(await_reading(false));
    point_.set_began_unix_ms(platform::unix_ms());
    const std::string scripts = TRY(store_job_files());
    TRY(context_.retry([&] { return context_.control.change([&](State& state) { return submit(state, scripts); }); }));
    return context_.save();
  }

  Result<v1::WorkloadStatus> await_end() {
    v1::WorkloadStatus job;
    const auto has_ended = [&](const core::Cluster& cluster) {
      job = find_job(cluster, job_);
      if (!job.reason().empty() && !job.has_fault()) context_.set_activity("waiting: " + job.reason());
      return job.name().empty() || core::has_ended(job);
    };
    bool serves = true;
    TRY(context_.await([&](const core::Cluster& cluster) {
      serves = observe(cluster);
      return has_ended(cluster) || !serves;
    }));
    if (!serves && !job.name().empty()) {
      (void)context_.control.change(stop_deployment, job_, false);
      TRY(context_.await(has_ended));
    }
    if (job.name().empty() || (serves && job.phase() == v1::Phase::STOPPED)) return context_.stop_by_user();
    // Some choices are logged only at the first requests.
    context_.control.call([&](State& state) {
      if (engine(state.cluster()) != nullptr) refresh_setup(state, variant_);
    });
    const v1::ClusterStatus status = context_.control.status();
    const auto served = std::ranges::find(status.workloads(), variant_.setup().deployment(), &v1::WorkloadStatus::name);
    if (served != status.workloads().end()) variant_.mutable_setup()->set_nccl_on_sockets(served->nccl_on_sockets());
    return job;
  }

  // Fails if the engine has gone, with the first cause, which is known once every rank has ended.
  Result<> check_engine() {
    const std::string& name = variant_.setup().deployment();
    bool serves = true;
    std::optional<v1::Incident> incident;
    TRY(context_.await(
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
    fails_variant = false;
    if (!incident && name == core::engine_of(context_.experiment)) return context_.stop_by_user();
    if (!incident) return fail(name + " was stopped or replaced meanwhile", "resume the benchmark once it serves");
    point_.set_ending(incident->ending());
    Error error = core::to_error(incident->fault());
    error.cause = "the engine failed: " + error.cause;
    if (incident->fault().see_log() && name == core::engine_of(context_.experiment))
      error.remedy = "resuming tries the point again";
    return Failure(error);
  }

  ExperimentContext& context_;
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

Result<> measure_point(ExperimentContext& context, v1::Variant& variant, int index) {
  v1::Point& point = *variant.mutable_points(index);
  if (const auto reason = core::reason_to_skip(variant, index, context.experiment.stops_at_knee())) {
    skip(point, *reason);
    return context.save();
  }
  Measurement measurement(context, variant, index);
  const Result<> taken = measurement.run();
  if (!taken && context.interrupted()) return Failure(taken.error());
  point.set_state(taken ? v1::Point::MEASURED : v1::Point::FAILED);
  point.set_ended_unix_ms(platform::unix_ms());
  if (taken) return context.save();
  point.clear_rows();
  *point.mutable_fault() = core::to_fault(taken.error());
  for (v1::Point& other : *variant.mutable_points()) {
    const bool shares_cause = point.job_attempt().empty() || other.order().tool() == point.order().tool();
    if (measurement.fails_variant && shares_cause && other.state() == v1::Point::PENDING)
      skip(other, "it would fail as the one before did");
  }
  context.record(core::EventType::kPointFailed,
                 fmt::format("{}: {}: {}", variant.label(), core::describe(point.order()), one_line(taken.error())),
                 v1::Event::WARNING);
  return context.save();
}

}  // namespace

Result<> measure_variants(ExperimentContext& context) {
  for (v1::Variant& variant : *context.experiment.mutable_variants()) {
    for (int index = 0; index < variant.points_size(); ++index) {
      if (variant.points(index).state() == v1::Point::PENDING) TRY(measure_point(context, variant, index));
    }
  }
  return {};
}

}  // namespace sparkd::daemon
