#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/recipe/settings.h"

namespace sparkd::core {

// What an override's `when` can ask about, by selector. A selector may have several values, or none.
using Facts = std::map<std::string, std::vector<Value>>;

// Whether every test in `when` holds. One that cannot be understood gets a warning, and does not.
bool holds(const Value& when, const Facts& facts, Settings& settings, Strings& warnings);

}  // namespace sparkd::core
