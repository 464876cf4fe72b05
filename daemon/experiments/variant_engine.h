#pragma once

#include "core/plan/resolve.h"
#include "daemon/experiments/context.h"

namespace sparkd::daemon {

// What a variant's bundle stands for.
Result<core::Resolved> resolve_variant(Controller& controller, const v1::Variant& variant);

// Has the variant serve, and brings its setup up to date. Nothing is launched where a deployment already has its
// launch.
Result<> bring_up(Workbench& bench, v1::Variant& variant);

// For the loop alone. The setup names a deployment, which need not serve any more.
void refresh_setup(State& state, v1::Variant& variant);

}  // namespace sparkd::daemon
