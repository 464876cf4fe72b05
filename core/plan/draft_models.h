#pragma once

#include <vector>

#include "core/engine/launch_builder.h"

// Finds the other models that a command loads beside the served one. Pure; any thread.
namespace sparkd::core {

// Returns the draft models, tokenizers and adapters that the command, the defaults or the variables name.
std::vector<v1::Model> find_draft_models(const LaunchBuilder& builder);

}  // namespace sparkd::core
