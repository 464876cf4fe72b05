#pragma once

#include "core/engine/engine.h"

namespace sparkd::core {

// Where a container sees the node's Hugging Face cache, and sparkrun's folder for compile caches.
inline constexpr const char* kModelCacheForRoot = "/root/.cache/huggingface";
inline constexpr const char* kModelCacheForAll = "/cache/huggingface";
inline constexpr const char* kRuntimeCache = "/cache/runtime";

// Lists in the launch the repositories that it uses, or the folder that holds its model. A folder that the recipe names
// as its model is mounted at the same path, unless a mount already holds it. The launch has its mounts by now.
Result<> place_models(Draft& draft, bool no_fetch);
// Where the command names its model. In a job's, `--model` may mean anything.
inline std::optional<Word> served_model_word(const Draft& draft) {
  return draft.recipe.job ? std::nullopt : draft.engine.model_word(draft.command);
}

}  // namespace sparkd::core
