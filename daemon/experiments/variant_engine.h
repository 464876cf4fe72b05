#pragma once

#include "daemon/experiments/context.h"

// Provides the engine that a variant is measured on.
namespace sparkd::daemon {

// Runs on the loop while the experiment's own engine starts. Returning false gives that start up, with an error.
using Look = std::function<bool(const core::Cluster&)>;

// Makes the variant serve, and brings its setup up to date. Nothing is launched if a deployment already runs the same
// launch. The runner's thread calls it.
Result<> start_variant(
    ExperimentContext& context, v1::Variant& variant,
    const Look& look = [](const core::Cluster& /*cluster*/) { return true; });

// Updates the variant's setup from the deployment that the setup names, if that still serves. Runs on the loop.
void refresh_setup(State& state, v1::Variant& variant);

}  // namespace sparkd::daemon
