#pragma once

#include "daemon/experiments/context.h"

// Carries an optimization out. The runner's thread calls these functions.
namespace sparkd::daemon {

// Borrows the deployment's nodes, and runs trials there until there is a verdict.
Result<> run_optimization(ExperimentContext& context);

// Brings the deployment back once the trials' engine has gone, and waits until it serves. It has the better settings if
// that was asked for and `may_apply` is set. What goes wrong with that becomes the experiment's fault.
Result<> return_deployment(ExperimentContext& context, bool may_apply);

}  // namespace sparkd::daemon
