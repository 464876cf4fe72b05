#pragma once

#include <string_view>

#include "core/recipe/reader.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

// From a recipe's `container`, `executor` and `executor_config`.
Result<v1::Sandbox> read_sandbox(Reader& recipe);

Result<v1::Executor> parse_executor(std::string_view text);
// PATH, or SOURCE:TARGET with an optional :ro or :rw. A source may start with ~/, which each node resolves.
Result<v1::Mount> parse_mount(std::string_view text);

}  // namespace sparkd::core
