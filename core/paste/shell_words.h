#pragma once

#include "core/paste/variables.h"

// Fills in the words of a script as bash would, without running anything. Pure; any thread.
namespace sparkd::core {

class WordExpander {
 public:
  // Returns what the text between `$(` and `)` would print, or nothing if that cannot be told.
  using Substitute = std::function<Result<std::optional<std::string>>(const std::string& script)>;

  WordExpander(const Surroundings& around, Substitute substitute)
      : variables(around), substitute_(std::move(substitute)) {}

  // Each takes one word as it is written. A value is not split at blanks.
  Result<Strings> words(std::string_view written) { return expand_word(written, true); }
  Result<std::string> value(std::string_view written) { return join(TRY(expand_word(written, false)), " "); }
  void set_arguments(const Strings& arguments);

  Variables variables;
  std::map<std::string, Strings> arrays;  // The arguments are under `@`.
  bool in_template = false;

 private:
  struct Fields;

  Result<Strings> expand_word(std::string_view written, bool splits);
  Result<> expand(std::string_view text, bool within_quotes, Fields& fields);
  // Returns how much of `text` it has read.
  Result<size_t> expand_dollar(std::string_view text, bool quoted, Fields& fields);
  Result<> expand_braces(const std::string& inside, bool quoted, Fields& fields);
  Result<> expand_output(const std::string& script, bool quoted, Fields& fields);

  Substitute substitute_;
  size_t depth_ = 0;
};

}  // namespace sparkd::core
