#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/recipe/settings.h"

// Evaluates the `when` of a recipe's overrides. Pure; any thread.
namespace sparkd::core {

// The facts that a `when` can test, keyed by selector. A selector may have several values, or none.
using Facts = std::map<std::string, std::vector<Value>>;

// Returns whether every test in `when` holds. A test that cannot be understood gets a warning, and does not hold.
bool holds(const Value& when, const Facts& facts, Settings& settings, Strings& warnings);

}  // namespace sparkd::core
