#pragma once

#include "cli/sources/recipes.h"
#include "core/plan/resolve.h"

// Looks for a launch's paths on the machine where the user has typed them. Main thread only.
namespace sparkd::cli {

// If the model is a relative path that exists beside the recipe or in the current folder, adds the options that name it
// by its whole path, and returns true. `recipe` is null for a bare command.
bool anchor_model(const v1::Launch& launch, const RecipeFile* recipe, v1::RunOptions& options);

// Warns of a relative model that was not found, and of mounts from a home folder that this machine lacks.
core::Strings warn_of_paths(const v1::Launch& launch);

}  // namespace sparkd::cli
