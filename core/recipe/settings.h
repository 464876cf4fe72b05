#pragma once

#include <map>
#include <set>
#include <string>

#include "core/recipe/value.h"
#include "core/text/text.h"
#include "platform/result.h"

namespace sparkd::core {

// The values that a recipe's templates and its engine draw on. It remembers which were used.
class Settings {
 public:
  // In rising precedence.
  enum class Origin : unsigned char { kBuiltIn, kRecipe, kUser };

  struct Entry {
    Value value;
    Origin origin = Origin::kBuiltIn;
  };

  // Leaves a value of a higher origin as it is. Null takes the value away.
  void set(const std::string& key, Value value, Origin origin);
  // From `-o KEY=TEXT`. Dashes in the key stand for underscores.
  void set_option(const std::string& key, const std::string& text);
  // From `-o KEY.FIELD.FIELD=TEXT`.
  Result<> set_field(const std::string& dotted, const std::string& text);

  const Value* peek(const std::string& key) const;
  const Value* use(const std::string& key);
  // As Python prints it. Empty if there is none.
  std::string text(const std::string& key);
  bool from_user(const std::string& key) const {
    return entries_.contains(key) && entries_.at(key).origin == Origin::kUser;
  }

  const std::map<std::string, Entry>& entries() const { return entries_; }
  Strings keys() const;
  // For templates.
  std::map<std::string, std::string> texts() const;

  std::set<std::string> used;    // By the command or the engine.
  std::set<std::string> tested;  // By something else, such as a variable or an override's condition.

 private:
  std::string known_spelling(const std::string& key) const {
    return entries_.contains(key) ? key : replace_all(key, "-", "_");
  }

  std::map<std::string, Entry> entries_;
};

}  // namespace sparkd::core
