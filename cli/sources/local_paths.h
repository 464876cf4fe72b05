#pragma once

#include "cli/sources/recipes.h"
#include "core/plan/resolve.h"

// Looks for a launch's paths on the machine where the user has typed them. Main thread only.
namespace sparkd::cli {

// If the model is a relative path that exists beside the recipe or in the current folder, adds the options that name it
// by its whole path, and returns true. `recipe` is null for a bare command.
bool anchor_model(const v1::Launch& launch, const RecipeFile* recipe, v1::Bundle& bundle);

// Returns the options without those that anchor_model() has added for the recipe's own model.
v1::RunOptions without_anchor(const v1::Bundle& bundle);

// Warns of a relative model that was not found, and of mounts from a home folder that this machine lacks.
core::Strings warn_of_paths(const v1::Launch& launch);

}  // namespace sparkd::cli
