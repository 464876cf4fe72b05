#pragma once

#include <vector>

#include "core/engine/launch_builder.h"

namespace sparkd::core {

// The draft models for speculative decoding that the command, the defaults or the variables name.
std::vector<v1::Model> find_draft_models(const LaunchBuilder& draft);

}  // namespace sparkd::core
