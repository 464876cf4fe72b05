#pragma once

#include "core/paste/shell_words.h"
#include "core/shell/scan.h"

// Follows which statements of a script would run, where that can be told without running any. Pure; any thread.
namespace sparkd::core {

enum class Truth : unsigned char { kNo, kMaybe, kYes };

Truth opposite(Truth truth);

// Returns what `test`, `[` or `[[` would say of these words. Paths are relative to `folder`.
Truth evaluate_test(Strings words, Variables& variables, const Surroundings& around, const std::string& folder);

// What a script has in its variables.
struct ShellMemory {
  Values values;
  std::map<std::string, Strings> arrays;
};

ShellMemory memory_of(const WordExpander& shell);
void restore(WordExpander& shell, const ShellMemory& before);
// Makes each variable unknown that may or may not have been assigned since.
void blur(WordExpander& shell, const ShellMemory& before);

// One text that is being read: the script, a function's body or a sourced file.
struct Passage {
  // A branch, a loop or a group of statements.
  struct Block {
    Truth runs = Truth::kYes;
    Truth taken = Truth::kNo;  // Whether a branch of this `if` has run.
    ShellMemory before;
    bool is_subshell = false;
  };

  std::string_view written(const Word& word) const;
  // Returns what stands between the statement and the one before it, up to any comment.
  std::string gap(size_t index) const;
  // Returns whether what follows these operators runs.
  Truth gate_after(std::string_view operators) const;

  // Enters and leaves the subshells whose brackets stand before the present statement.
  void follow_brackets(WordExpander& shell);
  // Follows a word that opens, divides or closes a block. Returns false for any other word.
  bool follow_keyword(const std::string& word, Truth gate, WordExpander& shell);
  // Follows an `exit` or a `return`, which ends only the subshell that it is in. Returns whether the script surely
  // exits.
  bool leave(bool is_exit, Truth gate, const WordExpander& shell);

  std::string text;
  std::vector<Statement> statements;
  bool is_top = false;
  size_t at = 0;
  std::vector<Block> blocks;
  Truth last = Truth::kYes;
  std::vector<ShellMemory> returns;  // The memory at each `return` that may have run.
  bool has_ended = false;
};

}  // namespace sparkd::core
