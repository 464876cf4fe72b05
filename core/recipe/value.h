#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sparkd::core {

// A YAML value as PyYAML reads it, which is what recipes are written against.
struct Value {
  enum class Kind : unsigned char { kNull, kBool, kNumber, kText, kList, kMap };

  Kind kind = Kind::kNull;
  std::string text = "None";  // A scalar, as Python prints it.
  std::vector<Value> items;   // A list's items, or a map's members in order.
  std::string key;            // Of a map's member.
  int line = 0;               // From 1. A member's is its key's.

  bool is_null() const { return kind == Kind::kNull; }
  bool is_scalar() const { return kind != Kind::kList && kind != Kind::kMap; }
  const Value* find(std::string_view name) const;
};

Value text_value(std::string text);
// An unquoted scalar, typed by the rules of YAML 1.1: `on` is True, `0.80` is 0.8 and `010` is 8.
Value plain_value(std::string_view text);
// What Python's str() gives.
std::string python_text(const Value& value);

}  // namespace sparkd::core
