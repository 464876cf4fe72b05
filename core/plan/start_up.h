#pragma once

#include "core/engine/engine.h"

// Adds to a plan the ways in which its start may be shortened. core/reconcile/fast_start.h chooses among them, once the
// ranks are prepared. Pure; any thread.
namespace sparkd::core {

void plan_start_up(const Engine& engine, const v1::Launch& launch, const Command& shared, v1::Plan& plan);
// `rank` must have its commands, and `plan` its start-up.
void plan_rank_start_up(const Engine& engine, const RankBuilder& builder, const v1::Plan& plan, v1::RankPlan& rank);

// Returns the variables that keep the engine's caches out of temporary folders.
Environment cache_variables(const Engine& engine, const RankBuilder& builder);

}  // namespace sparkd::core
