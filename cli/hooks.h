#pragma once

#include "core/plan/resolve.h"

namespace sparkd::cli {

// Runs a recipe's `post_commands` here, as the user, until one fails. With `keep_output_clean`, they write to standard
// error only.
Result<> run_client_hooks(const core::Resolved& resolved, const v1::WorkloadStatus& workload, bool keep_output_clean);

}  // namespace sparkd::cli
