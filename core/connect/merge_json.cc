#include <re2/re2.h>

#include "core/connect/edits.h"
#include "core/gateway/json_scanner.h"
#include "core/text/text.h"

namespace sparkd::core {
namespace {

// Overwrites what `group` captures outside strings with blanks, so that every position stays.
std::string blanked(std::string text, const std::string& group) {
  const RE2 token(R"re((?s)"(?:[^"\\]|\\.)*"|)re" + group);
  re2::StringPiece rest(text);
  for (re2::StringPiece found; RE2::FindAndConsume(&rest, token, &found);) {
    if (!found.empty()) std::fill_n(text.begin() + (found.data() - text.data()), found.size(), ' ');
  }
  return text;
}

class JsonMerger {
 public:
  explicit JsonMerger(const std::string& text)
      : text_(text), bare_(blanked(text, R"((//[^\n]*|/\*.*?\*/))")), strict_(blanked(bare_, R"((,)\s*[}\]])")) {}

  Result<std::string> merge(const Json& settings, const std::string& source) {
    if (trim(strict_).empty())
      return text_ + (text_.empty() || text_.ends_with('\n') ? "" : "\n") + dump(settings, 2) + "\n";
    JsonScanner scanner;
    if (!scanner.feed(strict_, [](const JsonScanner::Member& /*member*/) {}) || !Json::accept(strict_)) {
      const auto line = std::ranges::count(std::string_view(text_).substr(0, scanner.offset()), '\n') + 1;
      return cannot_merge("the file is not a JSON object", fmt::format("{}:{}", source, line));
    }
    merge_object(strict_.find('{'), strict_.rfind('}') + 1, settings);
    return with_edits(text_, edits_);
  }

 private:
  struct Place {
    size_t value_begin = 0;
    size_t end = 0;
  };

  std::string indent_at(size_t position) const {
    const size_t line = text_.rfind('\n', position) + 1;
    return text_.substr(line, text_.find_first_not_of(" \t", line) - line);
  }

  static std::string value_text(const Json& value, const std::string& indent) {
    return replace_all(dump(value, 2), "\n", "\n" + indent);
  }

  void merge_object(size_t begin, size_t end, const Json& settings) {
    std::map<std::string, Place> members;
    size_t last_end = 0;
    std::string indent = indent_at(begin) + "  ";
    JsonScanner().feed(std::string_view(strict_).substr(begin, end - begin), [&](const JsonScanner::Member& it) {
      if (it.depth != 1) return;
      const Json key = Json::parse(fmt::format("\"{}\"", it.key), nullptr, false);
      members[key.is_string() ? key.get<std::string>() : ""] = {begin + it.value_begin, begin + it.end};
      last_end = begin + it.end;
      if (text_.find('\n', begin) < begin + it.begin) indent = indent_at(begin + it.begin);
    });
    Strings added;
    for (const auto& [name, value] : settings.items()) {
      if (!members.contains(name)) {
        added.push_back(fmt::format("\n{}{}: {}", indent, dump(name, -1), value_text(value, indent)));
        continue;
      }
      const auto [from, to] = members.at(name);
      if (value.is_object() && strict_[from] == '{') {
        merge_object(from, to, value);
      } else if (Json::parse(strict_.substr(from, to - from)) != value) {
        edits_.push_back({from, to, value_text(value, indent)});
      }
    }
    if (added.empty()) return;
    if (last_end > 0 && bare_.find(',', last_end) >= end) edits_.push_back({last_end, last_end, ","});
    const size_t place = text_.find_last_not_of(" \t\n", end - 2) + 1;
    edits_.push_back({place, place, join(added, ",") + (text_.find('\n', place) < end ? "" : "\n" + indent_at(begin))});
  }

  const std::string& text_;
  const std::string bare_;    // Without comments.
  const std::string strict_;  // Without trailing commas either.
  std::vector<TextEdit> edits_;
};

}  // namespace

Result<std::string> merge_json(const std::string& text, const Json& settings, const std::string& source) {
  return JsonMerger(text).merge(settings, source);
}

}  // namespace sparkd::core
