#include "core/paste/variables.h"

#include <re2/re2.h>

#include "core/model/secrets.h"
#include "core/recipe/encoding.h"
#include "core/recipe/template.h"

namespace sparkd::core {
namespace {

constexpr char kEndOfMark = '\x05';

// Returns the value whose opening quote `rest` starts with, and takes it from `rest`.
Result<std::string> take_quoted_value(std::string_view& rest) {
  const char quote = rest.front();
  const std::map<char, const char*> escapes{{'n', "\n"}, {'r', "\r"}, {'t', "\t"}, {'\\', "\\"}, {'$', "$$"}};
  std::string value;
  for (size_t at = 1; at < rest.size(); ++at) {
    if (rest[at] == quote) {
      rest.remove_prefix(at + 1);
      return value;
    }
    if (rest[at] != '\\' || at + 1 == rest.size()) {
      value += rest[at];
    } else if (const char next = rest[++at]; quote == '"' && escapes.contains(next)) {
      value += escapes.at(next);
    } else {
      value += next == quote ? std::string(1, quote) : std::string{'\\', next};
    }
  }
  return bad_input("a quote is never closed", "close it");
}

// Reads the assignment that `rest` starts with, and takes it from `rest`.
Result<> take_assignment(std::string_view& rest, Variables& variables, Values& found) {
  static const RE2 start(R"((?:export[ \t]+)?([\w.\[\]-]+)[ \t]*([=:]|\n|$)[ \t]*)");
  re2::StringPiece unread(rest.data(), rest.size());
  std::string name;
  std::string sign;
  if (!RE2::Consume(&unread, start, &name, &sign))
    return bad_input("the line is no assignment", "write it as NAME=VALUE, or start it with #");
  rest.remove_prefix(rest.size() - unread.size());
  if (sign != "=" && sign != ":") {
    if (variables.values.contains(name)) found[name] = variables.values.at(name);
    return {};
  }
  const bool literal = rest.starts_with('\'');
  std::string value;
  if (literal || rest.starts_with('"')) {
    value = TRY(take_quoted_value(rest));
  } else {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    value = trim(line.substr(0, line.find(" #")));
    rest.remove_prefix(line.size());
  }
  const bool is_own = found.contains(name) && variables.values[name] == found.at(name);
  found[name] = literal ? value : TRY(interpolate(value, variables));
  if (is_own || !variables.values.contains(name)) variables.values[name] = found.at(name);
  return {};
}

}  // namespace

std::string marked(Mark mark, std::string_view text) {
  std::string inner(text);
  std::erase_if(inner, [](char it) { return it <= kEndOfMark; });
  // A mark is never split into words.
  std::ranges::replace_if(inner, [](char it) { return contains(" \t\n", {&it, 1}); }, '\x06');
  return static_cast<char>(mark) + inner + kEndOfMark;
}

bool has_mark(std::string_view text, Mark mark) {
  return text.find(static_cast<char>(mark)) != std::string_view::npos;
}

std::vector<Piece> pieces_of(std::string_view text) {
  std::vector<Piece> pieces;
  while (!text.empty()) {
    const size_t begin = text.find_first_of("\x01\x02\x03\x04");
    const size_t end = text.find(kEndOfMark, begin);
    if (begin > 0 || end == std::string_view::npos)
      pieces.push_back({{}, std::string(end == std::string_view::npos ? text : text.substr(0, begin))});
    if (end == std::string_view::npos) break;
    pieces.push_back(
        {static_cast<Mark>(text[begin]), replace_all(text.substr(begin + 1, end - begin - 1), "\x06", " ")});
    text.remove_prefix(end + 1);
  }
  return pieces;
}

Variables::Variables(const Surroundings& around) : values(around.variables) {
  home = values.contains("HOME") ? values.at("HOME") : "/root";
  values["HOME"] = marked(Mark::kHome);
}

std::string Variables::get(const std::string& name) {
  const auto found = values.find(name);
  std::string value = found != values.end() ? found->second : "";
  if (!is_secret_variable(name) || has_mark(value, Mark::kSecret)) {
    if (found == values.end() && !has(unset, name)) unset.push_back(name);
    return value;
  }
  if (found != values.end() && value.empty()) return "";
  if (const Result<std::string> known = settled(value); known && !known->empty()) secrets[name] = *known;
  return marked(Mark::kSecret, name);
}

Result<std::optional<Variables::Filling>> Variables::fill(const std::string& inside) {
  static const RE2 form(R"((?s)(\w+)(?:(:?)([-=+?])(.*))?)", RE2::Latin1);
  std::string name;
  std::string colon;
  std::string sign;
  std::string operand;
  if (!RE2::FullMatch(inside, form, &name, &colon, &sign, &operand)) return std::nullopt;
  const bool is_set = values.contains(name) && (colon.empty() || !values.at(name).empty());
  if (sign == "+") return Filling{is_set ? operand : "", true};
  if (is_set || sign.empty()) return Filling{get(name)};
  if (sign != "?") return Filling{operand, true, sign == "=" ? name : ""};
  if (name == "HF_TOKEN") return Filling{marked(Mark::kSecret, name)};  // The cluster may have it.
  return bad_input(fmt::format("${} must be set{}{}", name, operand.empty() ? "" : ": ", operand),
                   fmt::format("put {}=VALUE before `sparkd`", name));
}

Result<std::string> Variables::settled(std::string_view text) const {
  std::string result;
  for (const auto& [mark, part] : pieces_of(text)) {
    if (mark == Mark::kUnknown)
      return bad_input(
          fmt::format("sparkd runs nothing to find out {}", part.size() > 60 ? part.substr(0, 60) + "…" : part),
          "write the value in its place");
    result += mark == Mark::kHome          ? home
              : mark == Mark::kPlaceholder ? "{" + part + "}"
              : mark != Mark::kSecret      ? part
              : secrets.contains(part)     ? secrets.at(part)
                                           : "";
  }
  return result;
}

Result<std::string> Variables::path_here(const std::string& path, const std::string& folder) const {
  const std::string whole = path_from(folder, path);
  return settled(whole.starts_with('~') ? home + whole.substr(1) : whole);
}

std::string path_from(const std::string& folder, std::string path) {
  const std::string home = marked(Mark::kHome);
  if (path != "~" && !path.starts_with("~/") && !path.starts_with('/') && !path.starts_with(home))
    path = folder + "/" + path;
  if (path.starts_with(home)) path.replace(0, home.size(), "~");
  const bool in_home = path.starts_with('~');
  Strings parts;
  for (const std::string& part : split(path.substr(in_home ? 1 : 0), '/')) {
    if (part == ".." && !parts.empty() && parts.back() != "..") {
      parts.pop_back();
    } else if (!part.empty() && part != ".") {
      parts.push_back(part);
    }
  }
  return (in_home ? "~/" : "/") + join(parts, "/");
}

std::string parent_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "." : path.substr(0, std::max<size_t>(slash, 1));
}

size_t closing_bracket(std::string_view text, size_t open) {
  const char closer = text[open] == '(' ? ')' : '}';
  size_t depth = 0;
  for (size_t at = open; at < text.size(); ++at) {
    if (text[at] == text[open]) ++depth;
    if (text[at] == closer && --depth == 0) return at;
  }
  return std::string_view::npos;
}

size_t name_length(std::string_view text) {
  const auto* const end = std::ranges::find_if(text, [](char it) { return std::isalnum(it) == 0 && it != '_'; });
  return text.empty() || std::isdigit(text.front()) != 0 ? 0 : end - text.begin();
}

Result<std::string> interpolate(std::string_view text, Variables& variables, int depth) {
  if (static_cast<size_t>(depth) > kMaxTemplateDepth)
    return bad_input(fmt::format("variables are nested more than {} deep", kMaxTemplateDepth), "write one of them out");
  std::string result;
  while (!text.empty()) {
    size_t length = text.starts_with("$$") ? 2 : 1;
    if (text.starts_with("${")) {
      const size_t end = closing_bracket(text, 1);
      std::optional<Variables::Filling> filling;
      if (end != std::string_view::npos) filling = TRY(variables.fill(std::string(text.substr(2, end - 2))));
      if (!filling || !filling->assigns.empty())
        return bad_input(fmt::format("Compose cannot fill in `{}`", words_of(text).front()),
                         "write ${NAME} or ${NAME:-DEFAULT}, and $$ for a dollar sign that is meant for the container");
      result += filling->is_operand ? TRY(interpolate(filling->text, variables, depth + 1)) : filling->text;
      length = end + 1;
    } else if (const size_t name = text.front() == '$' ? name_length(text.substr(1)) : 0; name > 0) {
      result += variables.get(std::string(text.substr(1, name)));
      length += name;
    } else {
      result += text.front();
    }
    text.remove_prefix(length);
    if (result.size() > kMaxCommandLength) return too_long("with its variables filled in, the value");
  }
  return result;
}

Result<Values> read_dotenv(std::string_view bytes, const std::string& source, Variables& variables) {
  const std::string text = TRY(decode_text(bytes, source));
  const Values before = variables.values;
  Values found;
  size_t filled = 0;
  for (std::string_view rest = trim(text); !rest.empty(); rest = trim(rest)) {
    if (rest.starts_with('#')) {
      rest.remove_prefix(std::min(rest.size(), rest.find('\n')));
      continue;
    }
    const char* const begin = rest.data();
    Result<> taken = take_assignment(rest, variables, found);
    if (constexpr size_t kMaxLines = 2000; taken && ++filled > kMaxLines)
      taken =
          bad_input(fmt::format("the file sets more than {} variables", kMaxLines), "check that it is the right one");
    if (!taken) TRY(at(fmt::format("{}:{}", source, std::count(text.data(), begin, '\n') + 1), taken));
  }
  variables.values = before;
  return found;
}

}  // namespace sparkd::core
