#pragma once

#include <string>
#include <string_view>

#include "platform/result.h"

namespace sparkd::core {

inline constexpr size_t kLargestTunedFile = size_t{1} << 20U;

// Refuses a tuned MoE configuration that vLLM would never look up, or would crash on minutes into a start.
Result<> check_tuned_file(const std::string& name, std::string_view content);

}  // namespace sparkd::core
