#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace sparkd::core {

// A YAML value as PyYAML reads it, which is what recipes are written against.
struct Value {
  enum class Kind : unsigned char { kNull, kBool, kNumber, kText, kList, kMap };

  Kind kind = Kind::kNull;
  std::string text = "None";                  // A scalar, as Python prints it.
  std::vector<Value> items;                   // A list's items, or a map's members in order.
  std::string key;                            // Of a map's member.
  int line = 0;                               // From 1. A member's is its key's.
  std::shared_ptr<const std::string> source;  // The file or the option that it came from.

  bool is_null() const { return kind == Kind::kNull; }
  bool is_scalar() const { return kind != Kind::kList && kind != Kind::kMap; }
  const Value* find(std::string_view name) const;
  // The map's member of that name, which is added as null if there is none.
  Value& member(const std::string& name);
  // FILE:LINE
  std::string place() const;
  // False for null, false, 0 and empty text, however they are spelt.
  bool truthy() const;
};

Value text_value(std::string text);
// An unquoted scalar, typed by the rules of YAML 1.1: `on` is True, `0.80` is 0.8 and `010` is 8.
Value plain_value(std::string_view text);
// A value from the command line. As in sparkrun, yes and no are booleans. Anything else keeps its spelling.
Value option_value(const std::string& text, const std::string& option);

// What Python's str() gives.
std::string python_text(const Value& value);

}  // namespace sparkd::core
