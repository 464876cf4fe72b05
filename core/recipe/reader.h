#pragma once

#include <optional>
#include <set>
#include <string>

#include "core/recipe/value.h"
#include "core/text/text.h"
#include "platform/result.h"

namespace sparkd::core {

// What Reader::finish has learned about the keys of one file, at any depth.
struct KeyLog {
  std::set<std::string> accepted;
  Strings typos;  // The warnings about unknown keys that are close to an accepted one.
};

// Reads the members of one YAML map, checks their types, and remembers which were asked for. A null member counts as
// absent. Pure; one thread at a time.
class Reader {
 public:
  Reader(const Value& map, Strings& warnings, KeyLog* log = nullptr) : map_(&map), warnings_(&warnings), log_(log) {}

  const Value* value(const std::string& key);
  Result<std::optional<std::string>> text(const std::string& key);
  // Reads a scalar, trimmed and with its place. The result is null if the member is absent or empty.
  Result<Value> word(const std::string& key);
  // Reads a path on a node, which is absolute or starts with ~/. The result is empty if the member is absent.
  Result<std::string> path(const std::string& key);
  Result<std::optional<bool>> flag(const std::string& key);
  // 0 and -1 mean no limit, and read as absent.
  Result<std::optional<uint32_t>> count(const std::string& key);
  // Rounds up to whole seconds. Zero and less are 0.
  Result<std::optional<uint32_t>> seconds(const std::string& key);
  // A lone item counts as a list.
  std::vector<const Value*> items(const std::string& key);
  Result<Strings> texts(const std::string& key);
  // An absent map reads as an empty one.
  Result<Reader> map(const std::string& key);
  Result<Reader> open(const Value& value) const;
  const std::vector<Value>& members() const { return map_->items; }

  // Accepts keys that only describe the recipe.
  void ignore(const Strings& keys);
  // Warns of each of these keys that has a value, and says what happens `instead`.
  void warn_unsupported(const Strings& keys, std::string_view instead);
  // Warns of each key that nothing asked for. A key that decides what runs, in the wrong case, is an error.
  Result<> finish();

  std::string place(const std::string& key) const;
  void warn(const Value& value, const std::string& text) { warnings_->push_back(value.place() + ": " + text); }
  static Failure wrong(const Value& value, const std::string& wanted, const std::string& example);
  // Returns a scalar's text, or an error for a list or a map.
  static Result<std::string> scalar(const Value& value);

 private:
  const Value* map_;
  Strings* warnings_;
  KeyLog* log_;
  Strings asked_;
};

}  // namespace sparkd::core
