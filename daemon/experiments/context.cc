#include "daemon/experiments/context.h"

#include "core/control/rollout.h"
#include "core/experiments/experiment.h"
#include "core/model/fault.h"
#include "core/plan/job.h"
#include "core/reconcile/jobs.h"
#include "core/reconcile/serving.h"
#include "core/reconcile/status.h"
#include "daemon/handlers/deployments.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

constexpr auto kScripts = std::to_array<std::pair<const char*, std::string_view>>({
    {
        "ask.py",
#include "ask.py.inc"
    },
    {
        "client.py",
#include "client.py.inc"
    },
    {
        "job.py",
#include "job.py.inc"
    },
    {
        "measure.py",
#include "measure.py.inc"
    },
    {
        "quality.py",
#include "quality.py.inc"
    },
    {
        "trial.py",
#include "trial.py.inc"
    },
    {
        "tune.py",
#include "tune.py.inc"
    },
    {
        "tuner.py",
#include "tuner.py.inc"
    },
});

}  // namespace

Failure ExperimentContext::interrupt(Error error) {
  interrupted_ = true;
  return Failure(std::move(error));
}

Failure ExperimentContext::stop_by_user() {
  experiment.set_goal(v1::Experiment::STOP);
  return interrupt(save().has_value() ? fail("it was stopped").value() : fail("its stop cannot be stored").value());
}

void ExperimentContext::begin_cleanup() {
  interrupted_ = false;
  cleaning_up_ = true;
  borrowed_.clear();
}

void ExperimentContext::borrow(const std::string& deployment, int64_t until_unix_ms) {
  borrowed_ = deployment;
  until_unix_ms_ = until_unix_ms;
}

double ExperimentContext::seconds_left() const {
  return static_cast<double>(until_unix_ms_ - platform::unix_ms()) / 1000;
}

bool ExperimentContext::has_loan(const core::Cluster& cluster) const {
  return std::ranges::all_of(core::replicas_of(cluster, borrowed_),
                             [&](const std::string& it) { return cluster.workload(it).has_loan(); });
}

Result<> ExperimentContext::save() {
  const Result<> saved = registry.call([&](ExperimentRegistry& stored) {
    experiment.set_goal(std::max(experiment.goal(), stored.all().at(experiment.name()).goal()));
    return stored.save(experiment);
  });
  return saved ? saved : interrupt(saved.error());
}

v1::Experiment::Goal ExperimentContext::goal() const {
  return registry.call([&](const ExperimentRegistry& stored) { return stored.all().at(experiment.name()).goal(); });
}

void ExperimentContext::record(core::EventType type, const std::string& message, v1::Event::Severity severity) {
  v1::Event event = core::event_of(type, message, severity);
  event.set_workload(experiment.name());
  control.call([&](State& state) { state.record(event); });
}

void ExperimentContext::set_activity(std::string activity) const {
  registry.post([activity = std::move(activity)](ExperimentRegistry& stored) { stored.activity = activity; });
}

Result<> ExperimentContext::await(const Condition& done, std::optional<std::chrono::seconds> limit) {
  const auto began = platform::monotonic_time();
  for (uint64_t seen = 0; !stop_.stop_requested();) {
    control.await_change(seen, 1s);
    const bool met = control.read(done);
    if (goal() != v1::Experiment::GO_ON && !cleaning_up_) return interrupt(fail("it was stopped").value());
    if (!borrowed_.empty() && !control.read([&](const core::Cluster& it) { return has_loan(it); }))
      return stop_by_user();
    if (met || (limit && platform::monotonic_time() - began >= *limit)) return {};
    if (!borrowed_.empty() && seconds_left() <= 0) return fail("the budget has ended", "give a longer --budget");
  }
  return interrupt(fail("the controller stops").value());
}

Result<> ExperimentContext::pause() {
  return await([](const core::Cluster& /*cluster*/) { return false; }, 1s);
}

Result<> ExperimentContext::retry(const std::function<Result<>()>& operation, std::chrono::minutes for_a_node) {
  const auto began = platform::monotonic_time();
  const auto lacks_a_node = [&](const core::Cluster& cluster) {
    return std::ranges::any_of(experiment.nodes(), [&](const std::string& it) {
      return cluster.nodes.contains(it) && !cluster.node(it).online;
    });
  };
  while (true) {
    // The node that makes the operation fail may be back by the time that it returns.
    const bool lacked_a_node = control.read(lacks_a_node);
    Result<> done = operation();
    if (done || interrupted_ || done.error().kind == Error::Kind::kBadInput) return done;
    const bool node_is_away = lacked_a_node || control.read(lacks_a_node);
    const auto now = platform::monotonic_time();
    if (!(node_is_away && now - began < for_a_node) && !(engine_removed_at_ && now - *engine_removed_at_ < 20s))
      return done;
    set_activity("waiting: " + one_line(done.error()));
    TRY(pause());
  }
}

Result<> ExperimentContext::remove_workload(const std::string& workload) {
  // The record goes first, or our own removal could be taken for the user's.
  if (workload == core::engine_of(experiment) && experiment.has_engine()) {
    experiment.clear_engine();
    TRY(save());
  }
  if (!control.read([&](const core::Cluster& cluster) { return cluster.workloads.contains(workload); })) return {};
  if (const auto removed = control.change(remove_deployment, workload, false);
      !removed && removed.error().kind != Error::Kind::kBadInput)
    return interrupt(removed.error());
  return await_end(workload);
}

Result<> ExperimentContext::await_end(const std::string& workload) {
  TRY(await([&](const core::Cluster& cluster) {
    return std::ranges::none_of(cluster.workloads, [&](const auto& it) {
      if (core::deployment_of(it.second) != workload) return false;
      return std::ranges::any_of(
          core::workload_status(cluster, it.second, 0).groups(),
          [](const v1::GroupStatus& group) { return std::ranges::any_of(group.ranks(), core::is_awaited); });
    });
  }));
  if (workload == core::engine_of(experiment) || workload == borrowed_) engine_removed_at_ = platform::monotonic_time();
  return {};
}

Result<std::string> ExperimentContext::store_scripts(platform::Tree files) const {
  for (const auto& [name, text] : kScripts) files[name].content = text;
  return blobs.put(TRY(platform::pack(files)));
}

Result<v1::Launch> script_job(v1::Launch launch, const std::string& scripts, const std::string& command,
                              uint32_t timeout_s) {
  v1::Step& step = *launch.add_before();
  step.set_kind(v1::Step::COPY);
  step.set_name("sparkd-job");
  step.set_digest(scripts);
  v1::Job job;
  job.set_command(command);
  job.set_timeout_s(timeout_s);
  return core::as_job(std::move(launch), job, 1);
}

JobOutput ExperimentContext::read_output(const v1::WorkloadStatus& job) const {
  const v1::RankResult& result = job.groups(0).ranks(0).result();
  JobOutput output{.digest = result.output_digest()};
  if (result.has_output_fault()) output.outcome = Failure(core::to_error(result.output_fault()));
  if (!output.digest.empty())
    output.outcome = blobs.get(output.digest).and_then(platform::unpack).map([&](platform::Tree files) {
      output.files = std::move(files);
    });
  if (job.phase() == v1::Phase::SUCCEEDED) return output;
  Error error = job.has_fault() ? core::to_error(job.fault()) : fail("its job was stopped").value();
  if (job.fault().see_log()) error.remedy.clear();
  if (job.exit_status() == 127)
    error.remedy = "the image needs python3; for a benchmark, name another with --tool-image";
  if (const core::Strings lines = core::split(output.file("failure"), '\n'); lines.size() > 1) {
    error.cause = lines[0];
    error.remedy = lines[1];
  }
  if (error.remedy.empty()) error.remedy = "mend the cause, and run " + core::resume_command(experiment);
  output.outcome = Failure(error);
  return output;
}

v1::WorkloadStatus find_job(const core::Cluster& cluster, const std::string& name) {
  const auto found = cluster.workloads.find(name);
  if (found == cluster.workloads.end() || found->second.kind() != v1::Workload::JOB ||
      core::find_group(found->second, v1::Group::TARGET) == nullptr)
    return {};
  return core::job_status(cluster, found->second, 0);
}

}  // namespace sparkd::daemon
