#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "platform/result.h"

// Fills the {placeholders} in a recipe's command and hooks. Pure; any thread.
namespace sparkd::core {

inline constexpr size_t kMaxTemplateDepth = 10;
// The kernel allows one argument 128 KiB.
inline constexpr size_t kMaxCommandLength = size_t{120} * 1024;

inline Failure too_long(std::string_view what) {
  return bad_input(fmt::format("{} is longer than the limit of {} KiB", what, kMaxCommandLength / 1024),
                   "move long text into a file that a mod supplies");
}

struct Rendered {
  struct Gap {
    std::string name;
    size_t offset;  // The position of the unfilled placeholder in `text`.
  };
  std::string text;
  std::set<std::string> used;
  std::vector<Gap> gaps;
};

// Fills each {name}; values may hold placeholders too. In a text that holds `{{`, doubled braces stand for single ones.
// JSON and ${VARIABLE} pass through.
Result<Rendered> render(std::string_view text, const std::map<std::string, std::string>& values);

// Fills a hook's shell text in one pass. Known names are filled and added to `used`, and all else stays.
std::string fill_known(std::string_view text, const std::map<std::string, std::string>& values,
                       std::set<std::string>* used = nullptr);

}  // namespace sparkd::core
