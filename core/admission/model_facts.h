#pragma once

#include <string>

#include "sparkd/v1/model.pb.h"

// Reads the dimensions that decide memory use from a model's config.json. Pure; any thread.
namespace sparkd::core {

// Parses the text of a config.json. Facts that it does not state plainly stay 0.
v1::ModelFacts read_model_config(const std::string& text);
// Returns whether the weights are float32, which engines load at half their size by default.
bool is_float32(const std::string& config);

}  // namespace sparkd::core
