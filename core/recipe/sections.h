#pragma once

#include "core/recipe/reader.h"
#include "core/recipe/recipe.h"

// The parts of parse_recipe. Each function reads some of a recipe's top-level keys. Pure; any thread.
namespace sparkd::core {

Result<> read_sandbox(Reader& top, Recipe& recipe);
// Call this after read_sandbox.
Result<> read_builder(Reader& top, Reader& runtime_config, Recipe& recipe);
Result<> read_hooks(Reader& top, Recipe& recipe);
Result<> read_readiness(Reader& top, Recipe& recipe);
Result<> read_supervision(Reader& top, Recipe& recipe);
Result<> read_models(Reader& top, Reader& runtime_config, Recipe& recipe);
Result<> read_placement(Reader& top, Recipe& recipe);

}  // namespace sparkd::core
