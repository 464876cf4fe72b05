#pragma once

#include <string>

#include "core/assets/selection.h"

// Parses the Hub's replies and the lists of files in its cache, none of which is trusted. Pure; any thread.
namespace sparkd::core {

// Reads the commit from the Hub's reply about a revision.
Result<std::string> read_commit(const std::string& json);
// Adds the files in one page of the Hub's tree to the manifest.
Result<> add_tree_page(const std::string& json, v1::Manifest& manifest);
// Parses the trees/COMMIT.json that the Hub's client keeps. The result is empty if the text is invalid.
Files read_cached_tree(const std::string& json);
// Returns the weight files that a NAME.index.json names.
Strings read_shard_index(const std::string& json);

// Returns the URL that a Link header marks with rel="next", or "".
std::string next_page(const std::string& header);
// Returns the wait that the RateLimit and Retry-After headers ask for, or 0.
uint32_t seconds_to_wait(const std::string& rate_limit, const std::string& retry_after);

}  // namespace sparkd::core
