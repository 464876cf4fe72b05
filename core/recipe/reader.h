#pragma once

#include <optional>
#include <string>

#include "core/recipe/value.h"
#include "core/text.h"
#include "platform/result.h"

namespace sparkd::core {

// Reads the members of one map of a recipe, checks their types, and remembers which were asked for. A null member
// counts as absent.
class Reader {
 public:
  Reader(const Value& map, std::string source, Strings& warnings)
      : map_(&map), source_(std::move(source)), warnings_(&warnings) {}

  const Value* value(const std::string& key);
  Result<std::optional<std::string>> text(const std::string& key);
  Result<std::optional<bool>> flag(const std::string& key);
  Result<std::optional<uint32_t>> count(const std::string& key);
  // A lone text counts as a list.
  Result<Strings> texts(const std::string& key);
  // An absent map reads as an empty one.
  Result<Reader> map(const std::string& key);
  const std::vector<Value>& members() const { return map_->items; }

  // Keys that only describe the recipe.
  void ignore(const Strings& keys);
  void warn_unsupported(const Strings& keys);
  // Warns of each key that nothing asked for. One that differs from a known key only in case or dashes is an error.
  Result<> finish();

  std::string place(const Value& value) const { return fmt::format("{}:{}", source_, value.line); }
  std::string place(const std::string& key) const;
  void warn(const Value& value, const std::string& text) { warnings_->push_back(place(value) + ": " + text); }
  Failure wrong(const Value& value, const std::string& wanted, const std::string& example) const;
  // A scalar's text.
  Result<std::string> scalar(const Value& value) const;

 private:
  const Value* map_;
  std::string source_;
  Strings* warnings_;
  Strings asked_;
};

}  // namespace sparkd::core
