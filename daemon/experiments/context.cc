#include "daemon/experiments/context.h"

#include "core/experiments/experiment.h"
#include "core/model/fault.h"
#include "core/plan/job.h"
#include "core/reconcile/jobs.h"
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
        "job.py",
#include "job.py.inc"
    },
    {
        "measure.py",
#include "measure.py.inc"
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

Failure Workbench::halt(Error error) {
  halted_ = true;
  return Failure(std::move(error));
}

Failure Workbench::give_way() {
  experiment.set_goal(v1::Experiment::STOP);
  return halt(save().has_value() ? fail("it was stopped").value() : fail("its stop cannot be stored").value());
}

void Workbench::wind_up() {
  halted_ = false;
  winding_up_ = true;
}

Result<> Workbench::save() {
  const Result<> saved = controller.loop.call([&] {
    experiment.set_goal(std::max(experiment.goal(), controller.experiments.all().at(experiment.name()).goal()));
    return controller.experiments.save(experiment);
  });
  return saved ? saved : halt(saved.error());
}

void Workbench::record(core::EventType type, const std::string& message, v1::Event::Severity severity) {
  v1::Event event = core::event_of(type, message, severity);
  event.set_workload(experiment.name());
  controller.loop.call([&] { controller.state.record(event); });
}

void Workbench::tell(const std::string& activity) {
  controller.loop.call([&] { controller.experiments.activity = activity; });
}

Result<> Workbench::await(const Condition& done, std::optional<std::chrono::seconds> limit) {
  const auto began = platform::monotonic_time();
  for (uint64_t seen = 0; !stop_.stop_requested();) {
    controller.changes.wait(seen, 1s);
    const auto [goal, met] = controller.loop.call([&] {
      return std::pair(controller.experiments.all().at(experiment.name()).goal(), done(controller.state.cluster()));
    });
    if (goal != v1::Experiment::GO_ON && !winding_up_) return halt(fail("it was stopped").value());
    if (met || (limit && platform::monotonic_time() - began >= *limit)) return {};
  }
  return halt(fail("the controller stops").value());
}

Result<> Workbench::insist(const std::function<Result<>()>& attempt) {
  const auto began = platform::monotonic_time();
  while (true) {
    Result<> done = attempt();
    if (done || halted_ || done.error().kind == Error::Kind::kBadInput) return done;
    const bool node_is_away = controller.loop.call([&] {
      const core::Cluster& cluster = controller.state.cluster();
      return std::ranges::any_of(experiment.nodes(), [&](const std::string& it) {
        return cluster.nodes.contains(it) && !cluster.node(it).online;
      });
    });
    const auto now = platform::monotonic_time();
    if (!(node_is_away && now - began < 15min) && !(engine_removed_at_ && now - *engine_removed_at_ < 20s)) return done;
    tell("waiting: " + one_line(done.error()));
    TRY(await([](const core::Cluster& /*cluster*/) { return false; }, 1s));
  }
}

Result<> Workbench::clear(const std::string& workload) {
  const bool is_engine = workload == core::engine_of(experiment);
  // First, or a removal of our own could be taken for the user's.
  if (is_engine && experiment.has_engine()) {
    experiment.clear_engine();
    TRY(save());
  }
  if (!controller.loop.call([&] { return controller.state.cluster().workloads.contains(workload); })) return {};
  if (const auto removed = remove_deployment(controller, workload);
      !removed && removed.error().kind != Error::Kind::kBadInput)
    return halt(removed.error());
  TRY(await([&](const core::Cluster& cluster) {
    if (!cluster.workloads.contains(workload)) return true;
    const v1::WorkloadStatus status = core::workload_status(cluster, cluster.workloads.at(workload), 0);
    return std::ranges::none_of(
        status.groups(), [](const v1::GroupStatus& it) { return std::ranges::any_of(it.ranks(), core::is_awaited); });
  }));
  if (is_engine) engine_removed_at_ = platform::monotonic_time();
  return {};
}

Result<v1::Launch> Workbench::equip(v1::Launch launch, platform::Tree files, const std::string& command,
                                    uint32_t timeout_s) const {
  for (const auto& [name, text] : kScripts) files[name].content = text;
  v1::Step& step = *launch.add_before();
  step.set_kind(v1::Step::COPY);
  step.set_name("sparkd-job");
  step.set_digest(TRY(controller.blobs.put(TRY(platform::pack(files)))));
  v1::Job job;
  job.set_command(command);
  job.set_timeout_s(timeout_s);
  return core::as_job(std::move(launch), job, 1);
}

Harvest Workbench::harvest(const v1::WorkloadStatus& job) const {
  const v1::RankResult& result = job.groups(0).ranks(0).result();
  Harvest harvest{.digest = result.output_digest()};
  if (result.has_output_fault()) harvest.outcome = Failure(core::to_error(result.output_fault()));
  if (!harvest.digest.empty())
    harvest.outcome = controller.blobs.get(harvest.digest).and_then(platform::unpack).map([&](platform::Tree files) {
      harvest.files = std::move(files);
    });
  if (job.phase() == v1::Phase::SUCCEEDED) return harvest;
  Error error = job.has_fault() ? core::to_error(job.fault()) : fail("its job was stopped").value();
  if (core::contains(error.remedy, "`sparkd job logs")) error.remedy = "mend the cause, and resume it";
  if (job.exit_status() == 127)
    error.remedy = "the image needs python3; for a benchmark, name another with --tool-image";
  if (const core::Strings account = core::split(harvest.file("failure"), '\n'); account.size() > 1) {
    error.cause = account[0];
    error.remedy = account[1];
  }
  harvest.outcome = Failure(error);
  return harvest;
}

v1::WorkloadStatus find_job(const core::Cluster& cluster, const std::string& name) {
  const auto found = cluster.workloads.find(name);
  if (found == cluster.workloads.end() || found->second.kind() != v1::Workload::JOB ||
      core::find_group(found->second, v1::Group::TARGET) == nullptr)
    return {};
  return core::job_status(cluster, found->second, 0);
}

}  // namespace sparkd::daemon
