#pragma once

#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "core/text/json_pointer.h"

// Reads Docker's replies, in which any field may be missing or null. Pure; any thread.
namespace sparkd::agent {

using Json = nlohmann::json;
using core::value_at;

inline Json parse_json(std::string_view text) {
  return Json::parse(text, nullptr, false);
}

inline std::string text_at(const Json& json, const char* pointer) {
  const Json value = value_at(json, pointer);
  return value.is_string() ? value.get<std::string>() : "";
}

inline int64_t number_at(const Json& json, const char* pointer) {
  const Json value = value_at(json, pointer);
  return value.is_number() ? value.get<int64_t>() : 0;
}

}  // namespace sparkd::agent
