#pragma once

#include <string>

#include "core/assets/selection.h"

// The lists of a model's files that others write. None of them is trusted.
namespace sparkd::core {

// The Hub's reply about a revision.
Result<std::string> read_commit(const std::string& json);
// One page of the Hub's tree.
Result<> add_tree_page(const std::string& json, v1::Manifest& manifest);
// The trees/COMMIT.json that the Hub's client keeps. Nothing if it cannot be read.
Files read_cached_tree(const std::string& json);
// The files that a NAME.index.json puts the weights in.
Strings read_shard_index(const std::string& json);

// The URL in a Link header with rel="next", or nothing.
std::string next_page(const std::string& header);
// What the headers RateLimit and Retry-After ask for. 0 if they do not say.
uint32_t seconds_to_wait(const std::string& rate_limit, const std::string& retry_after);

// For the Range header of the next request for a file, of which `done` bytes have come. Empty for all of it.
std::string next_range(uint64_t done, uint64_t size);

}  // namespace sparkd::core
