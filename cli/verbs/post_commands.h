#pragma once

#include "core/plan/resolve.h"

// Runs the hooks of a recipe that belong on the client's machine. Main thread only.
namespace sparkd::cli {

// Runs a recipe's `post_commands` here, as the user, until one fails. `keep_output_clean` sends their output to
// standard error.
Result<> run_post_commands(const core::Resolved& resolved, const v1::WorkloadStatus& workload, bool keep_output_clean);

}  // namespace sparkd::cli
