#include "core/shell/repair.h"

#include <re2/re2.h>

#include "core/shell/command.h"

namespace sparkd::core {
namespace {

bool is_filler(std::string_view line) {
  line = trim(line);
  return line.empty() || line == "\\" || line.starts_with('#');
}

// An even number of backslashes stands for half as many.
bool is_continued(std::string_view line) {
  return (line.size() - (line.find_last_not_of('\\') + 1)) % 2 == 1;
}

// YAML joins the lines of a plain or folded value, and so makes each backslash escape a space.
std::string without_folded_backslashes(std::string text) {
  for (const Statement& statement : scan_shell(text).value_or(Script()).statements) {
    for (const Word& word : statement) {
      if (text.compare(word.span.begin, 2, "\\ ") == 0) text[word.span.begin] = ' ';
    }
  }
  return text;
}

}  // namespace

std::string repair_continuations(std::string_view command) {
  static const RE2 after_backslash(R"(\\[ \t]+(#.*)?$)", RE2::Latin1);
  Strings lines = split(trim(command), '\n');
  for (std::string& line : lines) RE2::Replace(&line, after_backslash, R"(\\)");
  for (size_t at = 0; at < lines.size(); ++at) {
    if (is_filler(lines[at]) || !is_continued(lines[at])) continue;
    size_t next = at + 1;
    while (next < lines.size() && is_filler(lines[next])) ++next;
    const bool flags_follow =
        next < lines.size() && contains("-{", trim(lines[next]).substr(0, 1)) && !trim(lines[next]).starts_with("{ ");
    for (size_t filler = at + 1; filler < next; ++filler) {
      if (flags_follow || trim(lines[filler]) == "\\") lines[filler] = flags_follow ? "\\" : "";
    }
    if (next == lines.size()) lines[at].pop_back();
  }
  std::string text(trim(join(lines, "\n")));
  while (is_continued(text)) text = trim(text.substr(0, text.size() - 1));
  return without_folded_backslashes(std::move(text));
}

Result<> check_statements(std::string_view command, const Script& script) {
  // This matches, outside quotes, a curly quote or a long dash where a word or its value starts, or a no-break space.
  static const RE2 typographic("^(?:[^'\"]*=)?([\u2018\u2019\u201c\u201d\u201e\u2013\u2014\u2212])|^[^'\"]*\u00a0");
  for (const Statement& statement : script.statements) {
    if (const Word& first = statement.front(); is_flag(first)) {
      return bad_input(fmt::format("a line starts with the flag {}, which bash would run as a program",
                                   split(first.value, '=').front()),
                       "end the line before it with a backslash", line_of_command(command, first.span.begin));
    }
    if (statement.front().value == "echo") continue;
    for (const Word& word : statement) {
      std::string mark;
      if (RE2::PartialMatch(std::string(command.substr(word.span.begin, word.span.end - word.span.begin)), typographic,
                            &mark)) {
        return bad_input(
            mark.empty() ? "the command holds a no-break space" : "the command holds the typographic " + mark,
            "type a plain quote, dash or space in its place", line_of_command(command, word.span.begin));
      }
    }
  }
  return {};
}

}  // namespace sparkd::core
