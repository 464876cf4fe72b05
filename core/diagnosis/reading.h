#pragma once

#include <string>

#include "core/diagnosis/logged_errors.h"
#include "core/diagnosis/signatures.h"

// Says what one logged error means: which exception of its chain is the root, and which words tell of it. Pure; any
// thread.
namespace sparkd::core {

struct Reading {
  const LoggedError* error = nullptr;
  const Signature* signature = nullptr;  // Never null.
  const LogEntry* line = nullptr;        // Where the words are.
  std::string words;
  std::string remedy;
  bool in_clean_up = false;  // It was raised by code that shuts something down.
};

// `log` is the text of the whole log.
Reading read_root(const LoggedError& error, const std::string& log);

}  // namespace sparkd::core
