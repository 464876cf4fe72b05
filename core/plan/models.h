#pragma once

#include "core/engine/engine.h"
#include "core/model/mounts.h"

namespace sparkd::core {

// Lists in the launch the repositories that it uses, or the folder that holds its model. A folder that the recipe names
// as its model is mounted at the same path, unless a mount already holds it. The launch has its mounts by now.
Result<> place_models(LaunchBuilder& builder, bool no_fetch);
// Where the command names its model. In a job's, `--model` may mean anything.
inline std::optional<Word> served_model_word(const LaunchBuilder& builder) {
  return builder.recipe.job ? std::nullopt : builder.engine.model_word(builder.command);
}

// The one that it serves from the Hub's cache, if any.
inline const v1::Model* served_model(const v1::Launch& launch) {
  return !launch.models().empty() && launch.models(0).served() ? &launch.models(0) : nullptr;
}

}  // namespace sparkd::core
