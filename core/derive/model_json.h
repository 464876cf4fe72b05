#pragma once

#include <string>

#include <re2/re2.h>
#include <nlohmann/json.hpp>

#include "core/text/text.h"
#include "platform/result.h"

// Parses the JSON of a model's repository, none of which is trusted. Pure; any thread.
namespace sparkd::core {

using ModelJson = nlohmann::json;

// Python writes the numbers that JSON has no word for, and they become null.
inline Result<ModelJson> parse_model_json(std::string text) {
  constexpr int kMaxDepth = 32;
  static const RE2 unspellable(R"(([:,\[]\s*)(?:-?Infinity|NaN)\b)", RE2::Latin1);
  RE2::GlobalReplace(&text, unspellable, R"(\1null)");
  const auto within_depth = [](int depth, ModelJson::parse_event_t /*event*/, ModelJson& /*value*/) {
    return depth < kMaxDepth;
  };
  ModelJson json = ModelJson::parse(text, within_depth, false);
  if (json.is_structured()) return json;
  return bad_input("the file is not valid JSON", "mend it, or download the model again");
}

// Returns null if there is no such member.
inline const ModelJson& member_of(const ModelJson& object, const std::string& key) {
  static const ModelJson nothing;
  return object.contains(key) ? object[key] : nothing;
}

inline std::string text_at(const ModelJson& object, const std::string& key) {
  const ModelJson& value = member_of(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

}  // namespace sparkd::core
