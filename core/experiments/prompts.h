#pragma once

#include <functional>
#include <string>

#include "core/text/text.h"
#include "platform/result.h"

namespace sparkd::core {

inline constexpr size_t kMaxPrompts = 200;
inline constexpr size_t kMaxDetails = 1000;  // Over all prompts.
inline constexpr size_t kMaxPromptsBytes = size_t{64} << 20U;

// Gives the bytes of a file that the prompts name.
using ReadDocument = std::function<Result<std::string>(const std::string& path)>;

// A user's file of prompts and required details, as the JSON that the job reads.
Result<std::string> compile_prompts(std::string_view bytes, const std::string& source, const ReadDocument& read,
                                    Strings& warnings);

}  // namespace sparkd::core
