#pragma once

#include <vector>

#include "core/health/pulse.h"
#include "platform/files.h"

namespace sparkd::agent {

// What `root` and its descendants have done so far. It leaves the GPU and the caches to the caller.
core::WorkSample read_work(pid_t root);

struct CacheState {
  uint64_t files = 0;
  uint64_t fingerprint = 0;
  int64_t newest_unix_ns = 0;
};
CacheState read_caches(const std::vector<Path>& folders);

// The connections to an engine's port, but for the agent's own.
Result<core::ClientSockets> read_clients(uint32_t port);

}  // namespace sparkd::agent
