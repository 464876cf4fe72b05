#pragma once

#include "core/plan/resolve.h"
#include "daemon/state.h"

// What `run` does to the deployment that has its name. For the loop alone.
namespace sparkd::daemon {

struct Wish {
  const v1::RunRequest& request;
  const core::Resolved& resolved;
  core::Strings moves;  // What the names in the launch stand for now, where that has changed.
  v1::ModelFacts model;
};

Result<v1::RunDiff> diff_of(State& state, const Wish& wish);
Result<v1::IntentReply> carry_out(State& state, const Wish& wish);

bool names_a_port(const v1::RunRequest& request);
// Nothing where the recipe's port cannot be changed.
std::optional<core::Resolved> on_port(State& state, const v1::RunRequest& request, uint32_t port);

}  // namespace sparkd::daemon
