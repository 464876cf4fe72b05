#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "platform/result.h"

namespace sparkd::core {

inline constexpr size_t kMaxTemplateDepth = 10;
// The kernel allows one argument 128 KiB.
inline constexpr size_t kMaxCommandLength = size_t{120} * 1024;

struct Rendered {
  struct Gap {
    std::string name;
    size_t offset;  // In `text`, where the placeholder still stands.
  };
  std::string text;
  std::set<std::string> used;
  std::vector<Gap> gaps;
};

// Fills each {name}; values may hold placeholders too. In a text that holds `{{`, doubled braces stand for single ones.
// JSON and ${VARIABLE} pass through.
Result<Rendered> render(std::string_view text, const std::map<std::string, std::string>& values);

// For hooks, which are shell text: one pass that fills the names it knows, adds them to `used`, and leaves all else.
std::string fill_known(std::string_view text, const std::map<std::string, std::string>& values,
                       std::set<std::string>* used = nullptr);

}  // namespace sparkd::core
