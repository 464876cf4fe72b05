#include "cli/output/change_text.h"

#include <fmt/core.h>
#include <re2/re2.h>

namespace sparkd::cli {
namespace {

// Two long values are easier to compare one above the other.
std::string changed_line(const std::string& text) {
  constexpr size_t kMaxLength = 96;
  static const RE2 parts("(.+?): (.*) -> (.*)", RE2::Latin1);
  std::string key;
  std::string before;
  std::string after;
  if (text.size() <= kMaxLength || !RE2::FullMatch(text, parts, &key, &before, &after)) return "  ~ " + text;
  return fmt::format("  ~ {}\n      was {}\n      now {}", key, before, after);
}

}  // namespace

std::string changes_text(const core::Strings& changes) {
  static const RE2 addition("(.+?): added(?:, (.*))?", RE2::Latin1);
  constexpr std::string_view kRemoved = ": removed";
  core::Strings changed;
  core::Strings added;
  core::Strings removed;
  for (const std::string& change : changes) {
    const bool is_flag = change.starts_with("flag -");
    const std::string text = is_flag ? change.substr(change.find('-')) : change;
    std::string key;
    std::string value;
    if (RE2::FullMatch(text, addition, &key, &value)) {
      added.push_back(fmt::format("  + {}{}{}", key, value.empty() ? "" : is_flag ? " " : ": ", value));
    } else if (text.ends_with(kRemoved)) {
      removed.push_back("  - " + (is_flag ? text.substr(0, text.size() - kRemoved.size()) : text));
    } else {
      changed.push_back(changed_line(text));
    }
  }
  for (const core::Strings* lines : {&added, &removed}) changed.insert(changed.end(), lines->begin(), lines->end());
  return core::join(changed, "\n");
}

}  // namespace sparkd::cli
