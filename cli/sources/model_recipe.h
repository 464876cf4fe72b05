#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/sources/recipes.h"

// Finds or derives the recipe for a model that a command line names. Asks the cluster and the Hub; main thread only.
namespace sparkd::cli {

// Which nodes a model is sized for.
struct ModelOptions {
  std::optional<uint32_t> assumed_nodes;  // So many ideal Sparks, in place of the cluster's nodes.
  bool starts_cluster = false;            // Otherwise, with no cluster, there are as many ideal Sparks as it needs.
  bool force = false;                     // A model that does not fit gets all that the nodes have.
};

// Returns whether the reference is a model's folder, a GGUF file, or an ORG/NAME that is no recipe's.
bool names_model(const std::string& reference);

// The result is as load_recipe() gives it.
Result<std::vector<RecipeFile>> recipe_for_model(const std::string& reference, const v1::RunOptions& options,
                                                 const ModelOptions& how);

}  // namespace sparkd::cli
