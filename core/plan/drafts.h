#pragma once

#include <vector>

#include "core/engine/draft.h"

namespace sparkd::core {

// The draft models for speculative decoding that the command, the defaults or the variables name.
std::vector<v1::Model> find_draft_models(const Draft& draft);

}  // namespace sparkd::core
