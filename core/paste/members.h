#pragma once

#include "core/recipe/value.h"

// Reaches into YAML in which any member may be missing. Pure; any thread.
namespace sparkd::core {

// Returns a null value if there is no such member.
inline const Value& child(const Value& map, std::string_view key) {
  static const Value none;
  const Value* found = map.find(key);
  return found != nullptr ? *found : none;
}

// A lone value counts as a list.
inline std::vector<Value> list_in(const Value& value) {
  return value.kind == Value::Kind::kList ? value.items : value.is_null() ? std::vector<Value>() : std::vector{value};
}

}  // namespace sparkd::core
