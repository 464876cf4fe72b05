#pragma once

#include <optional>
#include <string>

#include "core/derive/sizing.h"
#include "core/plan/resolve.h"

// Writes the recipe for a model that has none. Pure; any thread.
namespace sparkd::core {

// A recipe for another model of the same architecture and quantization.
struct Relative {
  std::string reference;
  Recipe recipe;
  v1::Launch launch;
};

struct RecipeInputs {
  std::string model;        // ORG/NAME[:QUANTIZATION], or an absolute path.
  std::string served_name;  // Set for a path.
  std::string projector;    // Set for a path, if the model has one.
  ModelMetadata metadata;
  Sizing size;
  v1::ClusterSettings settings;
  std::optional<Relative> relative;
};

struct DerivedRecipe {
  std::string text;
  std::vector<v1::Setting> choices;  // The reason for each, by its key in the recipe.
  Strings warnings;
};

DerivedRecipe derive_recipe(const RecipeInputs& inputs);

// Return what a launch, or the options of a run, have decided about the size.
Result<SizeWishes> wishes_of(const v1::Launch& launch);
Result<SizeWishes> wishes_in(const v1::RunOptions& options, bool gguf);

// Returns whether a recipe can lend its image and mods to another model.
bool can_lend(const Relative& relative);

// Leaves out the choices that an option has overruled.
v1::Origin origin_in_force(const v1::Bundle& bundle);

}  // namespace sparkd::core
