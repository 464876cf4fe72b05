#include "daemon/handlers/trials.h"

#include "core/control/commands.h"
#include "core/reconcile/status.h"
#include "daemon/control/agent_call.h"
#include "daemon/handlers/deployments.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

void remove_trial(State& state, const std::string& name) {
  // The removal cannot fail to take effect, since nothing is left running.
  (void)state.apply(core::remove_deployment(state.cluster(), name));
}

}  // namespace

Result<> run_trial(const ControlHandle& control, const platform::BlobStore& blobs, const v1::TrialRequest& request,
                   const std::function<bool(const v1::WorkloadStatus&)>& write) {
  const core::Resolved resolved = TRY(resolve_uploaded(control, blobs, request.run()));
  const auto shell_rank = request.has_shell_rank() ? std::optional(request.shell_rank()) : std::nullopt;
  const std::string name = TRY(control.change([&](State& state) -> Result<std::string> {
    core::AttemptInputs inputs = TRY(state.attempt_inputs());
    inputs.serving = resolved.serving;
    const core::Intent intent =
        TRY(core::try_launch(state.cluster(), request.run().name(), resolved.launch, inputs, shell_rank));
    if (shell_rank) TRY(check_online(state.cluster().node(intent.change->workload.groups(0).nodes(0))));
    TRY(state.apply(core::Decision(intent)));
    return intent.change->workload.name();
  }));
  const auto status = [&](const core::Cluster& cluster) -> std::optional<v1::WorkloadStatus> {
    if (!cluster.workloads.contains(name)) return std::nullopt;
    return core::workload_status(cluster, cluster.workloads.at(name), platform::unix_ms());
  };
  for (uint64_t seen = 0;; control.await_change(seen)) {
    const std::optional<v1::WorkloadStatus> now = control.read(status);
    if (!now) return fail("the trial was removed", "try again");
    if (!write(*now)) break;
  }
  control.call(remove_trial, name);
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
