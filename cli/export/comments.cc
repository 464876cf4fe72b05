#include "cli/export/comments.h"

#include <fmt/core.h>

#include "core/text/text.h"

namespace sparkd::cli {

std::string comment(const std::string& text, const std::string& indent) {
  constexpr size_t kWidth = 118;
  core::Strings lines;
  for (const std::string& word : core::words_of(core::printable(text))) {
    if (lines.empty() || lines.back().size() + word.size() > kWidth)
      lines.push_back(indent + (lines.empty() ? "#" : "#  "));
    lines.back() += " " + word;
  }
  return core::join(lines, "\n") + "\n";
}

std::string with_comments(std::string recipe, const v1::Origin& origin) {
  for (const v1::Setting& choice : origin.choices()) {
    // What follows the command is shell text, which may look like anything.
    size_t place = recipe.find("\ncommand: ");
    std::string indent;
    for (const std::string& line : {choice.key(), "  " + choice.key(), fmt::format("  \"{}\"", choice.key())}) {
      const size_t found = recipe.find(fmt::format("\n{}: ", line));
      if (found >= place) continue;
      place = found;
      indent = line.starts_with(' ') ? "  " : "";
    }
    recipe.insert(place + 1, comment(fmt::format("{}: {}", choice.key(), choice.value()), indent));
  }
  return recipe;
}

}  // namespace sparkd::cli
