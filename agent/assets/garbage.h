#pragma once

#include <set>

#include "agent/assets/hub_cache_store.h"

// Finds what can be deleted from a Hugging Face cache. Paths are relative to the store's tree. Any thread may call
// these.
namespace sparkd::agent {

using Paths = std::set<Path>;

// Returns the repository's folder, its locks, and the files in the shared store that no other repository links to.
Paths repository_paths(const HubCacheStore& repository);

// Returns unfinished files from before `unix_ms`, snapshots that sparkd has used and that neither a ref nor `keep`
// names, and the blobs that only those snapshots use.
Paths find_garbage(const HubCacheStore& repository, const core::Strings& keep, int64_t unix_ms);

struct DiskUsage {
  uint64_t bytes = 0;
  int64_t touched_unix_ms = 0;
};
// Sums the files at and below the paths. Links are not counted.
DiskUsage disk_usage(const platform::ConfinedDir& tree, const Paths& paths);

}  // namespace sparkd::agent
