#pragma once

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

#include "core/report/json.h"
#include "platform/result.h"

// The merges of each format, for merge.cc. Their text has line feeds and no byte order mark. Pure; any thread.
namespace sparkd::core {

Result<std::string> merge_json(const std::string& text, const Json& settings, const std::string& source);
Result<std::string> merge_toml(const std::string& text, const Json& settings, const std::string& source);

struct TextEdit {
  size_t begin = 0;
  size_t end = 0;
  std::string text;
};

// Insertions at one place stay in their order.
inline std::string with_edits(std::string text, std::vector<TextEdit> edits) {
  std::ranges::stable_sort(edits, {}, &TextEdit::begin);
  for (const TextEdit& edit : std::views::reverse(edits)) text.replace(edit.begin, edit.end - edit.begin, edit.text);
  return text;
}

inline Failure cannot_merge(const std::string& cause, const std::string& place) {
  return bad_input(cause + "; nothing was changed", "mend the file, or leave out --write and copy the settings by hand",
                   place);
}

}  // namespace sparkd::core
