#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/shell/scan.h"
#include "core/text/text.h"

// Reads and edits the flags of the server in a shell script. Pure; any thread.
namespace sparkd::core {

// The spellings of one flag. Underscores in a long flag count as dashes. A spelling such as --por[t] also matches
// the beginnings that Python's servers accept, down to the bracket. The first spelling has no bracket.
using Flag = Strings;

// A shell script in which one statement starts a server. Its flags can be read and changed, and the rest of the text
// stays as written. Where several statements start one, as in the branches of an `if`, all are changed.
class Command {
 public:
  using Recogniser = std::function<bool(const Statement&)>;

  // If no statement is recognised, the last one that runs a program is taken for a script that starts the server.
  static Result<Command> parse(std::string text, Recogniser is_server);

  const std::string& text() const { return text_; }
  bool recognised() const { return recognised_; }
  // Returns the words of the last statement that starts the server.
  const Statement& words() const { return servers_.back(); }

  bool has(const Flag& flag) const;
  // Returns the command's flags that set a part of `flag`, as --config.mode does of --config.
  Flag parts_of(const Flag& flag) const;
  // Returns the value of the flag's last use, which is the one that servers take.
  std::optional<Word> value(const Flag& flag) const;
  // Returns the values of every use, up to the next flag. Each span covers the value alone, unless its flag is quoted.
  std::vector<Word> values(const Flag& flag) const;
  // Returns what the script last assigns to the variable before it starts the server.
  std::optional<Word> assigned(const std::string& name) const;

  // Each word reaches the server byte for byte.
  void append(const Strings& words);
  void append_shell_text(const std::string& text);
  // Puts shell text before the server's program.
  void prefix(const std::string& text);
  // Changes the values where the flag stands, or else appends both. Up to `max_values` old values are replaced.
  void set(const Flag& flag, const Strings& values, size_t max_values = 1);
  void remove(const Flag& flag, size_t max_values = 1);
  // `word` is one of words() or values().
  void rewrite(const Word& word, const std::string& shell_text);

 private:
  struct Edit {
    Span span;
    std::string text;
  };

  Command(std::string text, Recogniser is_server) : text_(std::move(text)), is_server_(std::move(is_server)) {}
  Result<> scan();
  // The edits are in the order of the text.
  void apply(const std::vector<Edit>& edits);

  std::string text_;
  Recogniser is_server_;
  std::vector<Statement> servers_;
  bool recognised_ = false;
};

// Returns a flag's values anywhere in a statement, as Command::values does.
std::vector<Word> flag_values(std::string_view text, const Statement& statement, const Flag& flag);
bool is_flag(const Word& word);

// Returns whether the statement runs the program, by any path, with these words after it.
bool runs(const Statement& statement, const Strings& program_and_words);

// Returns the word that follows the program and these words.
std::optional<Word> word_after(const Statement& statement, const Strings& program_and_words);

// Returns whether the statement is like `bash -c SCRIPT`.
bool runs_quoted_script(const Statement& statement);

}  // namespace sparkd::core
