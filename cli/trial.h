#pragma once

#include "cli/connection/client.h"
#include "cli/sources/run_request.h"

namespace sparkd::cli {

// Has the recipe's ranks prepared, shows their progress, and calls `use` with their status. They are removed
// afterwards.
Result<> with_trial(const Client& client, const Gathered& gathered, std::optional<uint32_t> shell_rank,
                    const std::function<Result<>(const v1::WorkloadStatus&)>& use);

}  // namespace sparkd::cli
