#include "daemon/handlers/optimization.h"

#include "core/experiments/sweep.h"
#include "core/gateway/request_stats.h"
#include "core/optimize/plan.h"
#include "daemon/control/agent_call.h"

namespace sparkd::daemon {

v1::WeightFacts ask_about_weights(const ControlHandle& control, const std::string& deployment, bool times_memory) {
  constexpr std::chrono::milliseconds kTimeout{15000};
  const v1::Group group = control.read([&](const core::Cluster& cluster) {
    const auto found = core::find_target(cluster, deployment);
    return found && cluster.node((*found)->nodes(0)).online ? **found : v1::Group();
  });
  if (group.attempt().plan().ranks().empty()) return {};
  v1::Call call;
  call.set_deadline_ms(kTimeout.count());
  *call.mutable_describe_weights()->mutable_spec() = group.attempt().plan().ranks(0).spec();
  call.mutable_describe_weights()->set_times_memory(times_memory);
  return AgentCall(control, group.nodes(0), call).await(kTimeout).value_or(v1::CallReply()).weights();
}

Result<v1::Optimization> plan_optimization(const ControlHandle& control, const v1::Optimization::Request& request) {
  const core::OwnValues own = TRY(core::parse_sweeps({request.tries().begin(), request.tries().end()}, "--try"));
  control.await_nodes();
  const v1::WeightFacts weights = ask_about_weights(control, request.deployment(), false);
  return control.call([&](State& state) -> Result<v1::Optimization> {
    v1::RequestsQuery all;
    all.set_limit(core::kRequestsKept);
    const v1::RequestEntries stored = TRY(state.store().requests(all, 0));
    const std::vector<v1::RequestEntry> history(stored.requests().begin(), stored.requests().end());
    return core::plan_optimization(state.cluster(), state, request, own, history, weights);
  });
}

}  // namespace sparkd::daemon
