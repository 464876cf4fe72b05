#include "core/recipe/value.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <optional>

#include <fmt/core.h>
#include <re2/re2.h>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

// Returns whether the text is one of the words in lower, Title or UPPER case.
bool spells(std::string_view text, std::initializer_list<std::string_view> words) {
  const std::string small = lower(text);
  if (!has(words, small)) return false;
  return text.substr(1) == small.substr(1) || std::ranges::none_of(text, [](char c) { return c >= 'a' && c <= 'z'; });
}

// Returns nothing for a number of more than 64 bits, which stays as it was written.
std::optional<uint64_t> magnitude(std::string_view digits) {
  if (contains(digits, ":")) {
    uint64_t total = 0;
    for (const std::string& part : split(digits, ':')) {
      const auto number = to_integer(part);
      if (!number || __builtin_mul_overflow(total, 60, &total) || __builtin_add_overflow(total, *number, &total)) {
        return std::nullopt;
      }
    }
    return total;
  }
  int base = digits.starts_with('0') ? 8 : 10;
  if (digits.starts_with("0x") || digits.starts_with("0b")) {
    base = digits[1] == 'x' ? 16 : 2;
    digits.remove_prefix(2);
  }
  uint64_t number = 0;
  if (std::from_chars(digits.begin(), digits.end(), number, base).ec != std::errc()) return std::nullopt;
  return number;
}

std::string python_float(double number) {
  // fmt gives the shortest text that reads back, with Python's exponent rule.
  const std::string text = fmt::format("{}", number);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::optional<std::string> number_text(std::string_view text) {
  static const RE2 integer("[-+]?(0b[01_]+|0[0-7_]+|0|[1-9][0-9_]*(:[0-5]?[0-9])*|0x[0-9a-fA-F_]+)");
  static const RE2 real(R"([-+]?[0-9][0-9_]*\.[0-9_]*([eE][-+][0-9]+)?|\.[0-9][0-9_]*([eE][-+][0-9]+)?)");
  if (text.find_first_of("+-.0123456789") != 0) return std::nullopt;
  const std::string digits = replace_all(text, "_", "");
  if (RE2::FullMatch(std::string(text), real)) return python_float(std::strtod(digits.c_str(), nullptr));
  if (!RE2::FullMatch(std::string(text), integer)) return std::nullopt;
  const auto number = magnitude(std::string_view(digits).substr(digits.find_first_not_of("+-")));
  if (!number) return std::nullopt;
  return fmt::format("{}{}", text.front() == '-' && *number != 0 ? "-" : "", *number);
}

std::string python_repr(const Value& value) {
  if (value.kind != Value::Kind::kText) return python_text(value);
  const std::string quote = contains(value.text, "'") && !contains(value.text, "\"") ? "\"" : "'";
  std::string text = replace_all(replace_all(value.text, "\\", "\\\\"), quote, "\\" + quote);
  text = replace_all(replace_all(replace_all(text, "\n", "\\n"), "\t", "\\t"), "\r", "\\r");
  return quote + text + quote;
}

}  // namespace

const Value* Value::find(std::string_view name) const {
  const auto member = std::ranges::find(items, name, &Value::key);
  return kind == Kind::kMap && member != items.end() ? &*member : nullptr;
}

Value& Value::member(const std::string& name) {
  if (is_null()) kind = Kind::kMap;
  const auto found = std::ranges::find(items, name, &Value::key);
  return found != items.end() ? *found : items.emplace_back(Value{.key = name});
}

std::string Value::place() const {
  const std::string from = source ? *source : "";
  return line > 0 ? fmt::format("{}:{}", from, line) : from;
}

bool Value::truthy() const {
  if (!is_scalar()) return !items.empty();
  return !has(Strings{"", "0", "false", "no", "off", "none"}, lower(text));
}

Value option_value(const std::string& text, const std::string& option) {
  const std::string small = lower(text);
  const bool boolean = small == "true" || small == "yes" || small == "false" || small == "no";
  Value value = boolean ? plain_value(small) : text_value(text);
  value.source = std::make_shared<const std::string>(option);
  return value;
}

Value text_value(std::string text) {
  return {Value::Kind::kText, std::move(text)};
}

Value plain_value(std::string_view text) {
  if (text.empty() || text == "~" || spells(text, {"null"})) return {};
  if (spells(text, {"true", "yes", "on"})) return {Value::Kind::kBool, "True"};
  if (spells(text, {"false", "no", "off"})) return {Value::Kind::kBool, "False"};
  if (auto number = number_text(text)) return {Value::Kind::kNumber, *std::move(number)};
  return text_value(std::string(text));
}

std::string python_text(const Value& value) {
  if (value.is_scalar()) return value.text;
  const bool map = value.kind == Value::Kind::kMap;
  Strings pieces;
  for (const Value& item : value.items) {
    pieces.push_back((map ? python_repr(text_value(item.key)) + ": " : "") + python_repr(item));
  }
  return (map ? "{" : "[") + join(pieces, ", ") + (map ? "}" : "]");
}

}  // namespace sparkd::core
