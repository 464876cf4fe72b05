#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "platform/result.h"

// Enough of bash's grammar to find the words of each simple command. Nothing is expanded or run.
namespace sparkd::core {

struct Span {
  size_t begin = 0;
  size_t end = 0;
};

struct Word {
  Span span;
  std::string value;    // Without its quotes. Expansions stand as written.
  bool literal = true;  // It holds no expansion.
};

// A simple command, without its redirections.
using Statement = std::vector<Word>;

struct Script {
  std::vector<Statement> statements;
  std::vector<Span> comments;
};

// An error's place is "line N of the command".
Result<Script> scan_shell(std::string_view text);
std::string line_of_command(std::string_view text, size_t offset);

// Text that bash reads as exactly this one word.
std::string shell_quote(std::string_view word);
// The same, but a leading ~/ stays the home folder.
std::string shell_path(std::string_view path);

}  // namespace sparkd::core
