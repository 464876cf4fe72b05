#include "core/paste/shell_words.h"

#include <re2/re2.h>

#include "core/recipe/template.h"

namespace sparkd::core {

struct WordExpander::Fields {
  void add(std::string_view text, bool quoted) {
    bytes += text.size();
    if (quoted && !std::exchange(open, true)) all.emplace_back();
    for (const char letter : text) {
      if (!quoted && splits && contains(" \t\n", {&letter, 1})) {
        open = false;
        continue;
      }
      if (!std::exchange(open, true)) all.emplace_back();
      all.back() += letter;
    }
  }

  void add_each(const Strings& items, bool quoted) {
    had_list = true;
    for (const std::string& item : items) {
      if (&item != items.data()) open = false;
      add(item, quoted);
    }
  }

  bool splits = true;
  Strings all;
  bool open = false;      // The last field takes what comes next.
  bool had_list = false;  // Quotes around an empty list make no word.
  size_t bytes = 0;
};

void WordExpander::set_arguments(const Strings& arguments) {
  arrays["@"] = arguments;
  variables.values["#"] = std::to_string(arguments.size());
  for (size_t number = 1; number <= 9; ++number) {
    variables.values.erase(std::to_string(number));
    if (number <= arguments.size()) variables.values[std::to_string(number)] = arguments[number - 1];
  }
}

Result<Strings> WordExpander::expand_word(std::string_view written, bool splits) {
  Fields fields{splits};
  if (written == "~" || written.starts_with("~/")) {
    fields.add(marked(Mark::kHome), true);
    written.remove_prefix(1);
  }
  TRY(expand(written, false, fields));
  return fields.all;
}

Result<> WordExpander::expand(std::string_view text, bool within_quotes, Fields& fields) {
  static const RE2 placeholder(R"(^\{([A-Za-z_][\w-]*)\})", RE2::Latin1);
  bool in_double = false;
  while (!text.empty()) {
    const bool quoted = within_quotes || in_double;
    size_t length = 1;
    std::string name;
    if (text[0] == '"') {
      if (in_double && !fields.had_list) fields.add("", true);
      fields.had_list = false;
      in_double = !in_double;
    } else if (text[0] == '\'' && !quoted) {
      length = std::min(text.find('\'', 1), text.size()) + 1;
      fields.add(text.substr(1, length - 2), true);
    } else if (text[0] == '\\' && text.size() > 1 && (!quoted || contains("$`\"\\\n", text.substr(1, 1)))) {
      length = 2;
      if (text[1] != '\n') fields.add(text.substr(1, 1), true);
    } else if (text[0] == '`') {
      length = std::min(text.find('`', 1), text.size()) + 1;
      TRY(expand_output(std::string(text.substr(1, length - 2)), quoted, fields));
    } else if (text[0] == '$' && text.size() > 1) {
      length = TRY(expand_dollar(text, quoted, fields));
    } else if (in_template && !quoted && text[0] == '{' &&
               RE2::PartialMatch({text.data(), text.size()}, placeholder, &name)) {
      length = name.size() + 2;
      fields.add(marked(Mark::kPlaceholder, name), true);
    } else {
      fields.add(text.substr(0, 1), quoted);
    }
    text.remove_prefix(std::min(length, text.size()));
    if (fields.bytes > kMaxCommandLength) return too_long("with its variables filled in, a word");
  }
  return {};
}

Result<size_t> WordExpander::expand_dollar(std::string_view text, bool quoted, Fields& fields) {
  if (text[1] == '(' || text[1] == '{') {
    const size_t end = std::min(closing_bracket(text, 1), text.size());
    const std::string inside(text.substr(2, end - 2));
    if (depth_ >= kMaxTemplateDepth)
      return bad_input(fmt::format("variables are nested more than {} deep", kMaxTemplateDepth), "write one out");
    ++depth_;
    const Result<> done =
        text[1] == '(' ? expand_output(inside, quoted, fields) : expand_braces(inside, quoted, fields);
    --depth_;
    return done.map([&] { return end + 1; });
  }
  if (text[1] == '\'' && !quoted) {
    const std::string_view whole = text.substr(0, std::min(text.find('\'', 2), text.size()) + 1);
    fields.add(contains(whole, "\\") ? marked(Mark::kUnknown, whole) : std::string(whole.substr(2, whole.size() - 3)),
               true);
    return whole.size();
  }
  const size_t length = contains("0123456789@*#?$!", text.substr(1, 1)) ? 1 : name_length(text.substr(1));
  if (length == 0) fields.add("$", quoted);
  if (length > 0) TRY(expand_braces(std::string(text.substr(1, length)), quoted, fields));
  return length + 1;
}

Result<> WordExpander::expand_braces(const std::string& inside, bool quoted, Fields& fields) {
  // The second form is how scripts name an array that may be empty.
  static const RE2 list(R"(([@*])|(\w+)\[([@*])\](?:\+.*|:-)?)", RE2::Latin1);
  std::string own;
  std::string name;
  std::string sign;
  if (RE2::FullMatch(inside, list, &own, &name, &sign)) {
    const Strings& items = arrays[own.empty() ? name : "@"];
    fields.add_each(own + sign == "*" && quoted ? Strings{join(items, " ")} : items, quoted || contains(inside, "+\""));
    return {};
  }
  if (inside == "#" || inside == "BASH_SOURCE[0]") {
    fields.add(variables.get(inside == "#" ? inside : "0"), quoted);
    return {};
  }
  const std::optional<Variables::Filling> filling = TRY(variables.fill(inside));
  if (!filling || !filling->is_operand) {
    fields.add(filling ? filling->text : marked(Mark::kUnknown, "${" + inside + "}"), quoted);
  } else if (!filling->assigns.empty()) {
    variables.values[filling->assigns] = TRY(value(filling->text));
    fields.add(variables.get(filling->assigns), quoted);
  } else {
    const bool in_home = filling->text.starts_with("~/");
    TRY(expand(in_home ? marked(Mark::kHome) + filling->text.substr(1) : filling->text, quoted, fields));
  }
  return {};
}

Result<> WordExpander::expand_output(const std::string& script, bool quoted, Fields& fields) {
  fields.add(TRY(substitute_(script)).value_or(marked(Mark::kUnknown, "$(" + script + ")")), quoted);
  return {};
}

}  // namespace sparkd::core
