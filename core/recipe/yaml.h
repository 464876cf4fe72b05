#pragma once

#include <string>
#include <string_view>

#include "core/recipe/value.h"
#include "platform/result.h"

// Parses YAML within limits on size and depth. Pure; any thread.
namespace sparkd::core {

inline constexpr size_t kMaxYamlBytes = size_t{256} * 1024;
inline constexpr size_t kMaxYamlDepth = 32;
// The limit on values plus bytes of text, with every alias counted as a copy.
inline constexpr size_t kMaxYamlWeight = 4 * kMaxYamlBytes;

enum class YamlDialect : unsigned char {
  kPython,
  // As Compose and llama-swap read it: `on` and `22:22` are text, and a number keeps its spelling. A value that is
  // tagged !reset is null with the tag as its text, and a list or a map that is tagged !override has that as its text.
  kGo,
};

// Parses one document in UTF-8 or UTF-16, and resolves aliases and `<<`. Of two equal keys the last wins. `source`
// names the file in errors.
Result<Value> parse_yaml(std::string_view bytes, const std::string& source, YamlDialect dialect = YamlDialect::kPython);

}  // namespace sparkd::core
