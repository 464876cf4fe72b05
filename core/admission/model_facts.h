#pragma once

#include <string>

#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

// From the text of a model's config.json. What it does not say plainly stays 0.
v1::ModelFacts read_model_config(const std::string& text);
// Engines load such weights at half their size, unless they are told otherwise.
bool is_float32(const std::string& config);

}  // namespace sparkd::core
