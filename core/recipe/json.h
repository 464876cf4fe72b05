#pragma once

#include <string>

#include "core/recipe/value.h"
#include "core/text/text.h"
#include "platform/result.h"

// Writes recipe values as JSON, and edits the JSON that engines take in flags. Pure; any thread.
namespace sparkd::core {

// Writes compact JSON. Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const Value& value);

// Sets one field of a JSON object. `value` is read as JSON if it is valid, and otherwise as text.
Result<std::string> with_json_field(const std::string& object, const Strings& path, const std::string& value);

}  // namespace sparkd::core
