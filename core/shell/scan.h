#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "platform/result.h"

// Parses enough of bash's grammar to find the words of each simple command. Nothing is expanded or run. Pure; any
// thread.
namespace sparkd::core {

struct Span {
  size_t begin = 0;
  size_t end = 0;
};

struct Word {
  Span span;
  std::string value;    // The word without its quotes. Expansions stand as written.
  bool literal = true;  // The word holds no expansion.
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

// Returns text that bash reads as exactly this one word.
std::string shell_quote(std::string_view word);
// Quotes like shell_quote, but a leading ~/ still means the home folder.
std::string shell_path(std::string_view path);

}  // namespace sparkd::core
