#pragma once

#include <string>

#include "core/recipe/value.h"
#include "core/text/text.h"
#include "platform/result.h"

namespace sparkd::core {

// Compact. Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const Value& value);

// The JSON object with one field set. `value` is read as JSON where it is that, and else as text.
Result<std::string> with_json_field(const std::string& object, const Strings& path, const std::string& value);

}  // namespace sparkd::core
