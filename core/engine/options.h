#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/recipe/value.h"
#include "core/shell/command.h"

// Maps recipe settings to an engine's command-line flags. Pure; any thread.
namespace sparkd::core {

// The flag that a key of `defaults` or `-o` stands for.
struct Option {
  enum class Kind : unsigned char {
    kValue,      // A boolean is `true` or `false`, a map is JSON, and a list is one word for each item.
    kWords,      // Like kValue, and text is also split at blanks.
    kSwitch,     // The flag is present if the value is true.
    kNegatable,  // Like kSwitch, and false gives --no-FLAG.
    kOnOff,      // A boolean is `on` or `off`.
  };

  Flag flag;
  Kind kind = Kind::kValue;

  void write(Command& command, const Value& value) const;
};

class Options {
 public:
  // `keys` are separated by blanks. Each is KEY=FLAG|FLAG, or else KEY alone for the flag of that name with dashes.
  // Brackets mark what may be left out of a flag that sparkd must read, as in `por[t]`.
  Options& add(Option::Kind kind, std::string_view keys);

  const Option* find(const std::string& key) const;
  // Returns the table's key for the flag that `key` spells, such as `tensor_parallel` for `tensor_parallel_size`.
  std::string canonical_key(const std::string& key) const;
  const Strings& keys() const { return keys_; }

 private:
  std::map<std::string, Option> options_;
  Strings keys_;
};

}  // namespace sparkd::core
