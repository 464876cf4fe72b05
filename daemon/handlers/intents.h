#pragma once

#include "core/reconcile/intent.h"
#include "core/reconcile/on_demand.h"
#include "core/reconcile/orphans.h"
#include "daemon/control/controller.h"

// What the verbs that change a workload share.
namespace sparkd::daemon {

// For the loop alone.
Result<> check_not_held(const State& state);
// Stores the intent, with the revision that it adds.
Result<v1::IntentReply> apply(State& state, const core::Intent& intent, const v1::Revision* added = nullptr);
Result<v1::IntentReply> apply(State& state, const core::Clearance& clearance, const v1::Revision* added = nullptr);

// Runs `work` on the loop, unless the cluster is held.
template <typename Work>
auto with_state(Controller& controller, Work work) {
  controller.await_nodes();
  return controller.loop.call([&]() -> decltype(work(controller.state)) {
    TRY(check_not_held(controller.state));
    controller.note_addresses();  // Of a node that has only just joined.
    controller.desk.publish();    // For what is in flight now.
    return work(controller.state);
  });
}

// `verb` is start_workload or restart_workload.
template <typename Verb>
Result<v1::IntentReply> begin_again(State& state, const std::string& name, Verb verb) {
  TRY(core::check_not_orphaned(state.cluster(), name));
  const v1::Launch& launch = *TRY(state.target_launch(name));
  const core::AttemptInputs inputs = TRY(state.attempt_inputs());
  const auto start = [&](const core::Cluster& cluster) { return verb(cluster, name, launch, inputs); };
  return apply(state, TRY(core::start_with_room(state.cluster(), name, start)));
}

}  // namespace sparkd::daemon
