#pragma once

#include <map>
#include <set>
#include <string>

#include "core/recipe/value.h"
#include "core/text/text.h"
#include "platform/result.h"

namespace sparkd::core {

// The values that a recipe's templates and its engine draw on, with a record of which were used. Pure; one thread at a
// time.
class Settings {
 public:
  // The origins are in rising precedence.
  enum class Origin : unsigned char { kBuiltIn, kRecipe, kUser };

  struct Entry {
    Value value;
    Origin origin = Origin::kBuiltIn;
  };

  // Leaves a value of a higher origin as it is. Null takes the value away.
  void set(const std::string& key, Value value, Origin origin);
  // Applies `-o KEY=TEXT`. Dashes in the key stand for underscores.
  void set_option(const std::string& key, const std::string& text);
  // Applies `-o KEY.FIELD.FIELD=TEXT`.
  Result<> set_field(const std::string& dotted, const std::string& text);

  const Value* peek(const std::string& key) const;
  const Value* use(const std::string& key);
  // Returns the value as Python prints it, or "" if there is none.
  std::string text(const std::string& key);
  bool from_user(const std::string& key) const {
    return entries_.contains(key) && entries_.at(key).origin == Origin::kUser;
  }

  const std::map<std::string, Entry>& entries() const { return entries_; }
  Strings keys() const;
  // Returns every value as text, for templates.
  std::map<std::string, std::string> texts() const;

  std::set<std::string> used;  // The keys that the command or the engine has used.
  // The keys that something else has used, such as a variable or an override's condition.
  std::set<std::string> tested;

 private:
  std::string known_spelling(const std::string& key) const {
    return entries_.contains(key) ? key : replace_all(key, "-", "_");
  }

  std::map<std::string, Entry> entries_;
};

}  // namespace sparkd::core
