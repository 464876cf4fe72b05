#include "daemon/handlers/intents.h"

namespace sparkd::daemon {

Result<v1::IntentReply> apply(State& state, const core::Intent& intent, const v1::Revision* added) {
  v1::IntentReply reply;
  reply.set_attempt(intent.attempt);
  reply.set_unchanged(!intent.change || intent.change->events.empty());
  reply.mutable_warnings()->Assign(intent.warnings.begin(), intent.warnings.end());
  if (!intent.change) return reply;
  TRY(state.commit(*intent.change, added));
  if (!state.is_stored(intent.change->workload.name())) {
    reply.add_warnings("the controller cannot write to its database; free some disk space before it is restarted");
  }
  state.settle();
  return reply;
}

Result<v1::IntentReply> apply(State& state, const core::Clearance& clearance, const v1::Revision* added) {
  for (const core::Change& eviction : clearance.evictions) TRY(state.commit(eviction));
  v1::IntentReply reply = TRY(apply(state, clearance.intent, added));
  for (const core::Change& eviction : clearance.evictions)
    reply.add_notes(eviction.workload.name() + " is idle, and is unloaded to make room.");
  return reply;
}

}  // namespace sparkd::daemon
