#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/sources/recipes.h"
#include "core/derive/derived_recipe.h"
#include "core/derive/hub.h"

// Searches the registries for a recipe that suits a model. May fetch registries; main thread only.
namespace sparkd::cli {

struct RegistryMatch {
  core::Relative found;
  std::vector<RecipeFile> chain;
};

// Returns the recipe for this very model that takes the fewest nodes, among those that the nodes can run with these
// options. `metadata` is empty if it is unknown. Each recipe that is passed over adds a line to `passed_over`.
std::optional<RegistryMatch> find_own_recipe(const v1::Model& model, const core::ModelMetadata& metadata,
                                             const std::vector<core::OfferedNode>& nodes, const v1::RunOptions& options,
                                             core::Strings& passed_over);

// Returns a recipe for another model with the same architecture and quantization.
std::optional<RegistryMatch> find_relative(const core::ReadHub& hub, const std::string& name,
                                           const core::ModelShape& shape);

}  // namespace sparkd::cli
