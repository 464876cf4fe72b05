#include "daemon/metrics/metrics.h"

#include "core/experiments/experiment.h"
#include "core/model/phase.h"
#include "core/model/startup.h"
#include "core/report/summary.h"

namespace sparkd::daemon {
namespace {

void add_deployment(core::Series& series, const v1::WorkloadStatus& workload) {
  const core::Labels labels{{"deployment", workload.name()}};
  series.add("deployment_info", "The deployment's model and engine.",
             {{"deployment", workload.name()}, {"model", workload.model()}, {"engine", workload.engine()}}, 1);
  for (const v1::Phase phase : core::kDeploymentPhases) {
    series.add("deployment_phase", "1 for the phase that the deployment is in, 0 for the others.",
               with_labels(labels, {{"phase", core::name_of(phase)}}), phase == workload.phase() ? 1 : 0);
  }
  series.add("deployment_serving", "1 while some revision of the deployment is ready.", labels,
             workload.endpoint().empty() ? 0 : 1);
  series.add("deployment_open", "1 while its engine listens beyond loopback, and wants no key.", labels,
             workload.open() ? 1 : 0);
  series.add_each("deployment_restarts_total", "Restarts of the deployment.", labels, "cause",
                  workload.restarts_by_cause());
  series.add("deployment_restarts_left", "What is left of the deployment's budget of restarts.", labels,
             workload.restarts_left());
  series.add("deployment_hung", "1 while the deployment hangs, and its recipe wants only a warning.", labels,
             workload.hung() ? 1 : 0);
  series.add("deployment_nccl_on_sockets", "1 while NCCL uses TCP between nodes that have RDMA devices, unasked.",
             labels, workload.nccl_on_sockets() ? 1 : 0);
  series.add_if(workload.has_tool_call(), "deployment_tool_call_works",
                "1 if the model called a tool when it was asked to at its start.", labels,
                workload.tool_call().failure().empty() ? 1 : 0);
  series.add_if(workload.has_unanswered_seconds(), "deployment_stalled_seconds",
                "How long our request has had no reply while no rank has made progress.", labels,
                workload.unanswered_seconds());
  series.add_each("deployment_startup_seconds", "How long each phase of the current start took, or has taken so far.",
                  labels, "phase", workload.groups(0).stage_seconds());
  series.add_if(workload.has_last_start_seconds(), "deployment_last_start_seconds",
                "How long the last start that succeeded took.", labels, workload.last_start_seconds());
  series.add_if(!workload.endpoint().empty(), "deployment_fallbacks", "Slower choices that the engine's log reports.",
                labels, std::ranges::count_if(core::findings_of(workload.groups(0)), &v1::Finding::fallback));
  for (const v1::GroupStatus& group : workload.groups()) {
    for (const v1::RankStatus& rank : group.ranks()) {
      series.add_if(rank.has_gpu_memory_bytes(), "deployment_gpu_memory_bytes",
                    "Memory that the deployment holds through the node's GPUs.",
                    with_labels(labels, {{"node", rank.node()}}), rank.gpu_memory_bytes());
    }
  }
}

void add_start_up(core::Series& series, const v1::WorkloadStatus& workload) {
  const core::Labels labels{{"deployment", workload.name()}};
  const v1::Ledger& ledger = workload.last_start();
  for (int rank = 0; rank < ledger.ranks_size(); ++rank) {
    for (const v1::PhaseTimes::Entry& it : ledger.ranks(rank).entries())
      series.add("deployment_last_start_phase_seconds", "How long each rank spent in each phase of the last start.",
                 with_labels(labels, {{"rank", std::to_string(rank)}, {"phase", core::name_of(it.phase())}}),
                 static_cast<double>(it.ms()) / 1000);
  }
  series.add_if(workload.has_last_start(), "deployment_last_start_fast",
                "1 if the last start imported its engine once.", labels, ledger.fast() ? 1 : 0);
  series.add_if(workload.groups(0).has_standby(), "deployment_standby_memory_bytes",
                "What the deployment's standby holds on a node.", labels, workload.groups(0).standby().memory_bytes());
}

void add_engine(core::Series& series, const core::EngineReading& engine) {
  const core::Labels labels{{"deployment", engine.workload}, {"node", engine.node}};
  series.add("engine_metrics_up", "1 while the engine's metrics can be read.", labels, engine.error.empty() ? 1 : 0);
  for (const auto& [measure, value] : engine.measures.values)
    series.add(std::string("engine_") + describe(measure).name, describe(measure).help, labels, value);
  for (const auto& [measure, histogram] : engine.measures.histograms)
    series.add_histogram(std::string("engine_") + describe(measure).name, describe(measure).help, labels, histogram);
}

void add_experiments(core::Series& series, const std::vector<v1::ExperimentStatus>& experiments) {
  for (const char* kind : {"bench", "tune", "optimize"}) {
    for (const v1::Experiment::Phase phase : core::kExperimentPhases)
      series.add("experiments", "Benchmarks, tunings and optimizations in the phase.",
                 {{"kind", kind}, {"phase", core::name_of(phase)}},
                 std::ranges::count_if(experiments, [&](const v1::ExperimentStatus& it) {
                   return it.kind() == kind && it.phase() == phase;
                 }));
  }
  for (const v1::ExperimentStatus& experiment : experiments) {
    if (experiment.phase() != v1::Experiment::RUNNING) continue;
    const core::Labels labels{{"experiment", experiment.name()}, {"kind", experiment.kind()}};
    series.add("experiment_progress_ratio", "The share of its points, timings or trials that is done.", labels,
               static_cast<double>(experiment.done()) / static_cast<double>(std::max<uint64_t>(experiment.total(), 1)));
    series.add_if(experiment.has_seconds_left(), "experiment_remaining_seconds",
                  "How long the rest will take at its pace so far.", labels, experiment.seconds_left());
    series.add("experiment_failed_points", "Its points that have failed.", labels, experiment.failed_points());
  }
}

}  // namespace

std::string metrics_text(const v1::ClusterStatus& status, const core::EngineMetrics::Readings& engines,
                         const GatewayReading& gateway, const std::vector<v1::ExperimentStatus>& experiments,
                         size_t console_sessions) {
  core::Series series;
  series.add("build_info", "The controller's version.", {{"version", status.version()}}, 1);
  series.add("restore_unconfirmed", "1 while the controller waits for a restore to be confirmed.", {},
             status.held() ? 1 : 0);
  series.add("console_sessions", "Browsers that are signed in to the console.", {}, console_sessions);
  for (const v1::NodeStatus& node : status.nodes()) add_node(series, node);
  for (const v1::WorkloadStatus& workload : status.workloads()) {
    add_deployment(series, workload);
    add_start_up(series, workload);
  }
  add_fabric(series, status);
  add_gateway(series, gateway);
  add_experiments(series, experiments);
  for (const v1::Phase phase : core::kJobPhases)
    series.add("jobs", "Jobs in the phase.", {{"phase", core::name_of(phase)}},
               std::ranges::count(status.jobs(), phase, &v1::WorkloadStatus::phase));
  for (const v1::Webhook& hook : status.webhooks()) {
    series.add("webhook_up", "0 while the last try to reach the webhook has failed.", {{"webhook", hook.name()}},
               hook.error().empty() ? 1 : 0);
    for (const auto& [outcome, count] : {std::pair{"delivered", hook.delivered()}, {"dropped", hook.dropped()}})
      series.add("webhook_events_total", "Events for the webhook.", {{"webhook", hook.name()}, {"outcome", outcome}},
                 count);
  }
  std::vector<const core::Family*> relayed;
  for (const auto& engine : engines) {
    add_engine(series, *engine);
    for (const core::Family& family : engine->families) relayed.push_back(&family);
  }
  series.add_relayed(relayed);
  return std::move(series).text();
}

}  // namespace sparkd::daemon
