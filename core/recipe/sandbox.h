#pragma once

#include <string_view>

#include "core/model/mounts.h"
#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// Parses the settings of a recipe's executor and container. Pure; any thread.
namespace sparkd::core {

// Returns whether the key belongs to `executor_config`, which `-o` can set too.
bool is_executor_key(const std::string& key);
bool is_executor_list(const std::string& key);

Result<v1::Executor> parse_executor(std::string_view text);

// Parses PATH, or SOURCE:TARGET with options such as :ro. A source may start with ~/, which each node resolves.
Result<v1::Mount> parse_mount(std::string_view text);

}  // namespace sparkd::core
