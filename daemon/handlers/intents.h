#pragma once

#include "core/reconcile/intent.h"
#include "core/reconcile/on_demand.h"
#include "core/reconcile/orphans.h"
#include "daemon/control/state.h"

// What the handlers that change a workload share. These functions run on the loop.
namespace sparkd::daemon {

// Stores the intent, with the revision that it adds.
Result<v1::IntentReply> apply(State& state, const core::Intent& intent, const v1::Revision* added = nullptr);
Result<v1::IntentReply> apply(State& state, const core::Clearance& clearance, const v1::Revision* added = nullptr);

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
