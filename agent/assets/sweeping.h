#pragma once

#include <set>

#include "agent/assets/repository.h"

// What in a Hugging Face cache can go. Paths are within the repository's tree.
namespace sparkd::agent {

using Paths = std::set<Path>;

// Its folder, its locks, and the files in the cache's shared store that no other repository links to.
Paths whole_repository(const Repository& repository);

// Unfinished files from before `unix_ms`; snapshots that sparkd has used, and that neither a ref nor `keep` names; and
// the blobs of those alone.
Paths leftovers(const Repository& repository, const core::Strings& keep, int64_t unix_ms);

struct Extent {
  uint64_t bytes = 0;
  int64_t touched_unix_ms = 0;
};
// Of a file, or of the files below a folder. Links count for nothing.
Extent extent_of(const platform::Subtree& tree, const Paths& paths);

}  // namespace sparkd::agent
