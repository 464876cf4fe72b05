#pragma once

#include <functional>

#include "core/text/text.h"
#include "platform/archive.h"
#include "sparkd/v1/client.pb.h"

// Writes a stored revision as one recipe, for `sparkd export`. Only `get_blob` does I/O; any thread.
namespace sparkd::cli {

struct PinnedRecipe {
  std::string text;
  std::map<std::string, platform::Tree> mods_beside;  // By name.
  core::Strings warnings;
};

using GetBlob = std::function<Result<std::string>(const std::string& digest)>;

// Returns a recipe that resolves to the revision's launch on any cluster. The mods become hooks that unpack and run
// them. With `may_split`, mods that are too large for a hook stay files.
Result<PinnedRecipe> pinned_recipe(const v1::History::Entry& revision, uint32_t replicas, const GetBlob& get_blob,
                                   bool may_split);

}  // namespace sparkd::cli
