#pragma once

#include "cli/connection/client.h"
#include "cli/sources/bundle.h"

// A trial prepares a recipe's ranks but starts no engine, for `shell` and `run --prepare-only`. Main thread only.
namespace sparkd::cli {

// Has the ranks prepared, shows their progress, and calls `use` with their status. The ranks are removed afterwards.
Result<> with_trial(const Client& client, const LoadedBundle& loaded, std::optional<uint32_t> shell_rank,
                    const std::function<Result<>(const v1::WorkloadStatus&)>& use);

}  // namespace sparkd::cli
