#pragma once

#include "core/engine/engine.h"

namespace sparkd::core {

Result<uint32_t> count_nodes(const LaunchBuilder& builder);

// The recipe's own numbers give way to its limits and to --solo. The user's do not. Call it before the user's arguments
// are appended.
Result<> fit_node_limits(LaunchBuilder& builder, const v1::RunOptions& options);

}  // namespace sparkd::core
