#pragma once

#include <vector>

#include "core/health/progress_tracker.h"
#include "platform/files.h"

// Measures whether a rank is doing anything, as evidence against a hang. Any thread but the loop may call these.
namespace sparkd::agent {

// Sums the CPU, memory and I/O of `root` and its descendants. The GPU and the caches are left to the caller.
core::WorkSample read_work(pid_t root);

struct CacheState {
  uint64_t files = 0;
  uint64_t fingerprint = 0;
  int64_t newest_unix_ns = 0;
};
CacheState read_caches(const std::vector<Path>& folders);

// Lists the connections to an engine's port, except the agent's own.
Result<core::ClientSockets> read_clients(uint32_t port);

}  // namespace sparkd::agent
