#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/sources/registry.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::cli {

// A recipe's text, and where it came from.
struct Located {
  v1::Document document;
  Path file;  // Empty for one from a URL.
  std::optional<Registry> registry;

  bool trusted() const { return registry ? registry->trusted : !file.empty(); }
};

// `reference` is a URL, @REGISTRY/NAME, a path with or without its ending, or a name in ./recipes or in a registry. The
// result is that recipe, then the one that it includes, and so on.
Result<std::vector<Located>> load_recipe(const std::string& reference);
// Whether it has failed because nothing has that name.
bool is_unknown_recipe(const Error& error);

// @REGISTRY/FOLDER/NAME, without the file's ending.
std::string reference_to(const Registry& registry, const Path& relative);

}  // namespace sparkd::cli
