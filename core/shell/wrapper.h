#pragma once

#include "core/shell/command.h"

// Takes a server out of the shells that wrap it, and out of the background. Pure; any thread.
namespace sparkd::core {

// A statement like `bash -c SCRIPT`.
struct ShellCall {
  Span span;
  std::string script;  // It also does what the shell's options, arguments and assignments did.
  bool login = false;
  bool interactive = false;
};
std::optional<ShellCall> shell_call(std::string_view text, const Statement& statement);

struct Unwrapped {
  std::string text;
  Strings prelude;  // These lines read the start-up files that the shells would have read.
};
// A text that is all one shell call becomes its script. Among other statements, a call that starts a server becomes a
// subshell.
Unwrapped unwrap_shells(std::string text, const Command::Recogniser& is_server);

// Returns the command's text, changed so that it lasts as long as a server that it starts with `&`.
std::string in_foreground(const Command& command, const Command::Recogniser& is_server, Strings& warnings);

}  // namespace sparkd::core
