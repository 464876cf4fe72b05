#pragma once

#include <string>
#include <string_view>

#include "platform/result.h"

namespace sparkd::core {

// A text file as editors save it (UTF-8 or UTF-16, with or without a byte order mark, any line ending) as UTF-8 with
// line feeds. `source` names the file in errors.
Result<std::string> decode_text(std::string_view bytes, const std::string& source);

}  // namespace sparkd::core
