#include "daemon/handlers/trials.h"

#include "core/reconcile/status.h"
#include "daemon/handlers/deployments.h"
#include "daemon/handlers/intents.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

void remove_trial(State& state, const std::string& name) {
  // It cannot fail to take effect, since nothing is left running.
  if (const auto intent = core::remove_workload(state.cluster(), name)) (void)apply(state, *intent);
}

}  // namespace

Result<> run_trial(Controller& controller, const v1::TrialRequest& request,
                   const std::function<bool(const v1::WorkloadStatus&)>& write) {
  const core::Resolved resolved = TRY(resolve_uploaded(controller, request.run()));
  const auto shell_rank = request.has_shell_rank() ? std::optional(request.shell_rank()) : std::nullopt;
  const std::string name = TRY(with_state(controller, [&](State& state) -> Result<std::string> {
    core::AttemptInputs inputs = TRY(state.attempt_inputs());
    inputs.serving = resolved.serving;
    const core::Intent intent =
        TRY(core::try_launch(state.cluster(), request.run().name(), resolved.launch, inputs, shell_rank));
    if (shell_rank) TRY(controller.sessions.require(intent.change->workload.groups(0).nodes(0), "exec"));
    TRY(apply(state, intent));
    return intent.change->workload.name();
  }));
  const auto status = [&]() -> std::optional<v1::WorkloadStatus> {
    const core::Cluster& cluster = controller.state.cluster();
    if (!cluster.workloads.contains(name)) return std::nullopt;
    return core::workload_status(cluster, cluster.workloads.at(name), platform::unix_ms());
  };
  for (uint64_t seen = 0;; controller.changes.wait(seen, std::chrono::milliseconds(250))) {
    const std::optional<v1::WorkloadStatus> now = controller.loop.call(status);
    if (!now) return fail("the trial was removed", "try again");
    if (!write(*now)) break;
  }
  controller.loop.call([&] { remove_trial(controller.state, name); });
  return {};
}

void remove_trials(State& state) {
  core::Strings names;
  for (const auto& [name, workload] : state.cluster().workloads) {
    if (workload.kind() == v1::Workload::TRIAL) names.push_back(name);
  }
  for (const std::string& name : names) remove_trial(state, name);
}

}  // namespace sparkd::daemon
