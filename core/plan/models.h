#pragma once

#include "core/engine/engine.h"
#include "core/model/mounts.h"

// Works out which models a launch needs, and how its container reaches them. Pure; any thread.
namespace sparkd::core {

// Lists in the launch the repositories that it uses, or the folder that holds its model. A folder that the recipe names
// as its model is mounted at the same path, unless a mount already holds it. The launch has its mounts by now.
Result<> place_models(LaunchBuilder& builder, bool no_fetch);
// Returns the word in which the command names its model. A job has none, since its `--model` may mean anything.
inline std::optional<Word> served_model_word(const LaunchBuilder& builder) {
  return builder.recipe.job ? std::nullopt : builder.engine.model_word(builder.command);
}

// Returns the model that the launch serves from the Hub's cache, or null.
inline const v1::Model* served_model(const v1::Launch& launch) {
  return !launch.models().empty() && launch.models(0).served() ? &launch.models(0) : nullptr;
}

// Makes the launch serve that commit whatever becomes of the branch, for an exported recipe.
Result<v1::Launch> with_model_commit(v1::Launch launch, const std::string& commit);

}  // namespace sparkd::core
