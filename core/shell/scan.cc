#include "core/shell/scan.h"

#include <algorithm>
#include <cctype>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

constexpr size_t kMaxExpansionDepth = 32;
constexpr std::string_view kWordEnds = " \t\n;&|()<>";

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  // Reads to the end of the text or, inside `$(`, to its closing bracket.
  Result<Script> script(bool nested) {
    Script script;
    Statement statement;
    size_t brackets = 0;
    while (!done() && (!nested || brackets > 0 || peek() != ')')) {
      if (skip("\\\n") || skip(" ") || skip("\t")) continue;
      if (peek() == '#') {
        const size_t begin = at_;
        at_ = line_end();
        script.comments.push_back({begin, at_});
      } else if (at_redirection()) {
        TRY(redirection());
      } else if (at_word()) {
        statement.push_back(TRY(word()));
      } else {
        const char separator = text_[at_++];
        if (separator == '(') ++brackets;
        if (separator == ')' && brackets > 0) --brackets;
        if (separator == '\n') skip_here_documents();
        if (!statement.empty()) script.statements.push_back(std::exchange(statement, {}));
      }
    }
    if (!statement.empty()) script.statements.push_back(std::move(statement));
    return script;
  }

 private:
  bool done() const { return at_ >= text_.size(); }
  char peek() const { return text_[at_]; }
  bool at(std::string_view prefix) const {
    return !done() && peek() == prefix.front() && text_.substr(at_).starts_with(prefix);
  }
  bool skip(std::string_view prefix) {
    const bool found = at(prefix);
    if (found) at_ += prefix.size();
    return found;
  }
  size_t line_end() const { return std::min(text_.find('\n', at_), text_.size()); }
  bool at_process() const { return at("<(") || at(">("); }
  bool at_word() const { return !done() && (at_process() || kWordEnds.find(peek()) == std::string_view::npos); }
  bool at_redirection() const {
    const size_t sign = text_.find_first_not_of("0123456789", at_);
    return at("&>") || (!at_process() && sign != std::string_view::npos && (text_[sign] == '<' || text_[sign] == '>'));
  }

  Failure unclosed(std::string_view what, size_t begin) const {
    return bad_input(fmt::format("{} is never closed", what), "close it, or put a backslash before it",
                     line_of_command(text_, begin));
  }

  Result<> redirection() {
    at_ = text_.find_first_of("<>", at_);
    const bool here_document = !at("<<<") && (skip("<<-") || skip("<<"));
    while (!done() && !at_process() && contains("<>&| \t", text_.substr(at_, 1))) ++at_;
    const Word target = TRY(word());
    if (here_document) delimiters_.push_back(target.value);
    return {};
  }

  void skip_here_documents() {
    for (const std::string& delimiter : std::exchange(delimiters_, {})) {
      for (bool found = false; !found && !done();) {
        found = trim(text_.substr(at_, line_end() - at_)) == delimiter;
        at_ = std::min(line_end() + 1, text_.size());
      }
    }
  }

  Result<Word> word() {
    Word word{{at_, at_}};
    while (at_word()) {
      if (skip("\\\n")) continue;
      TRY(piece(word));
      if (word.value.ends_with('=') && at("(")) TRY(expansion(word));  // This is an array.
      word.span.end = at_;
    }
    return word;
  }

  Result<> piece(Word& word) {
    const size_t begin = at_;
    if (skip("\"")) return double_quoted(word, begin);
    if (skip("'")) {
      const size_t end = text_.find('\'', at_);
      if (end == std::string_view::npos) return unclosed("a single quote", begin);
      word.value += text_.substr(at_, end - at_);
      at_ = end + 1;
    } else if (at("$'")) {
      at_ += 2;
      return escaped_until('\'', word, begin);
    } else if (at("$") || at("`") || at_process()) {
      return expansion(word);
    } else {
      skip("\\");
      if (!done()) word.value += text_[at_++];
    }
    return {};
  }

  Result<> double_quoted(Word& word, size_t begin) {
    while (!skip("\"")) {
      if (done()) return unclosed("a double quote", begin);
      if (skip("\\\n")) continue;
      if (at("$") || at("`")) {
        TRY(expansion(word));
        continue;
      }
      if (at("\\\"") || at("\\\\") || at("\\$") || at("\\`")) ++at_;
      word.value += text_[at_++];
    }
    return {};
  }

  Result<> escaped_until(char closer, Word& word, size_t begin) {
    while (!done() && peek() != closer) at_ += peek() == '\\' ? 2 : 1;
    if (done()) return unclosed(fmt::format("a {} quote", closer == '`' ? "back" : "single"), begin);
    word.value += text_.substr(begin, ++at_ - begin);
    word.literal = false;
    return {};
  }

  Result<> expansion(Word& word) {
    const size_t begin = at_;
    if (skip("`")) return escaped_until('`', word, begin);
    if (++depth_ > kMaxExpansionDepth) {
      return bad_input(fmt::format("expansions are nested more than {} deep", kMaxExpansionDepth),
                       "move the code into a script that a mod supplies", line_of_command(text_, begin));
    }
    if (skip("$((")) {
      for (size_t open = 2; open > 0; ++at_) {
        if (done()) return unclosed("`$((`", begin);
        open = open + (peek() == '(' ? 1 : 0) - (peek() == ')' ? 1 : 0);
      }
    } else if (skip("$(") || skip("<(") || skip(">(") || skip("(")) {
      TRY(script(true));
      if (!skip(")")) return unclosed("a bracket", begin);
    } else if (skip("${")) {
      for (Word inner; !skip("}");) {
        if (done()) return unclosed("`${`", begin);
        TRY(piece(inner));
      }
    } else {
      ++at_;
    }
    --depth_;
    word.value += text_.substr(begin, at_ - begin);
    word.literal = false;
    return {};
  }

  std::string_view text_;
  size_t at_ = 0;
  size_t depth_ = 0;
  Strings delimiters_;
};

}  // namespace

Result<Script> scan_shell(std::string_view text) {
  return Scanner(text).script(false);
}

std::string line_of_command(std::string_view text, size_t offset) {
  return fmt::format("line {} of the command", std::ranges::count(text.substr(0, offset), '\n') + 1);
}

std::string shell_path(std::string_view path) {
  return path.starts_with("~/") ? "~/" + shell_quote(path.substr(2)) : shell_quote(path);
}

std::string shell_quote(std::string_view word) {
  const auto plain = [](char letter) { return std::isalnum(letter) != 0 || contains("_-+=/.,:@%", {&letter, 1}); };
  if (!word.empty() && std::ranges::all_of(word, plain)) return std::string(word);
  return "'" + replace_all(word, "'", R"('\'')") + "'";
}

}  // namespace sparkd::core
