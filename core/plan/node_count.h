#pragma once

#include "core/engine/engine.h"

// Works out how many nodes a launch needs. Pure; any thread.
namespace sparkd::core {

Result<uint32_t> count_nodes(const LaunchBuilder& builder);

// Bends the recipe's own parallelism to its node limits and to --solo, and refuses the user's if it does not fit. Call
// this before the user's arguments are appended.
Result<> fit_node_limits(LaunchBuilder& builder, const v1::RunOptions& options);

}  // namespace sparkd::core
