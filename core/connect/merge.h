#pragma once

#include <string>
#include <string_view>

#include "core/report/json.h"
#include "platform/result.h"

// Writes settings into another program's file, and leaves the rest of its text as it is: order, comments and line ends.
// Pure; any thread.
namespace sparkd::core {

// JSON may have comments and trailing commas. The last two take no nested settings.
enum class FileFormat : unsigned char { kJson, kToml, kYaml, kEnv };

// `bytes` is empty for a new file. `source` names the file in errors.
Result<std::string> merge_settings(std::string_view bytes, FileFormat format, const Json& settings,
                                   const std::string& source);

}  // namespace sparkd::core
