#pragma once

#include <map>
#include <string>

#include "core/recipe/settings.h"
#include "sparkd/v1/model.pb.h"

// Fills the {config.*} and {launch.*} tokens in a recipe's `env`. Doubled braces make a token literal. Pure; any
// thread.
namespace sparkd::core {

// Fills {config.NAME}, and marks each {launch.NAME} for the planner.
Result<v1::Variable> fill_config_tokens(const std::string& name, const Value& value, Settings& settings);

Strings launch_tokens(const v1::Variable& variable);

// `values` is keyed by NAME. A value that starts with `$` is left for the rank to expand.
v1::Variable fill_launch_tokens(v1::Variable variable, const std::map<std::string, std::string>& values);

}  // namespace sparkd::core
