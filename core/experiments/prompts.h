#pragma once

#include <functional>
#include <string>

#include "core/text/text.h"
#include "platform/result.h"

// Parses a user's file of prompts and expected details, for checking a model's answers. Pure; any thread.
namespace sparkd::core {

inline constexpr size_t kMaxPrompts = 200;
inline constexpr size_t kMaxDetails = 1000;  // The limit over all prompts.
inline constexpr size_t kMaxPromptsBytes = size_t{64} << 20U;

// Gives the bytes of a file that the prompts name.
using ReadDocument = std::function<Result<std::string>(const std::string& path)>;

// Converts the file into the JSON that the job reads.
Result<std::string> compile_prompts(std::string_view bytes, const std::string& source, const ReadDocument& read,
                                    Strings& warnings);

}  // namespace sparkd::core
