#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

// The tree that a YAML file is parsed into. Pure; any thread.
namespace sparkd::core {

// A YAML value as PyYAML reads it, which is what recipes are written against.
struct Value {
  enum class Kind : unsigned char { kNull, kBool, kNumber, kText, kList, kMap };

  Kind kind = Kind::kNull;
  std::string text = "None";                  // A scalar, as Python prints it.
  std::vector<Value> items;                   // A list's items, or a map's members in order.
  std::string key;                            // The key, if the value is a map's member.
  int line = 0;                               // The line, counted from 1. A member has its key's line.
  std::shared_ptr<const std::string> source;  // The file or the option that the value came from.

  bool is_null() const { return kind == Kind::kNull; }
  bool is_scalar() const { return kind != Kind::kList && kind != Kind::kMap; }
  const Value* find(std::string_view name) const;
  // Returns the map's member of that name, and adds it as null if there is none.
  Value& member(const std::string& name);
  // Returns FILE:LINE.
  std::string place() const;
  // Returns false for null, false, 0 and empty text, however they are spelt.
  bool truthy() const;
};

Value text_value(std::string text);
// Types an unquoted scalar by the rules of YAML 1.1: `on` is True, `0.80` is 0.8 and `010` is 8.
Value plain_value(std::string_view text);
// Types a value from the command line. As in sparkrun, yes and no are booleans. Anything else keeps its spelling.
Value option_value(const std::string& text, const std::string& option);

// Returns what Python's str() gives.
std::string python_text(const Value& value);

}  // namespace sparkd::core
