#pragma once

#include <string>
#include <string_view>

#include "platform/result.h"

// Validates and normalizes text files from the user. Pure; any thread.
namespace sparkd::core {

// Refuses bytes that are not UTF-8 text. The result has no byte order mark, and its lines end in line feeds. `source`
// names the file in errors.
Result<std::string> decode_text(std::string_view bytes, const std::string& source);

}  // namespace sparkd::core
