#pragma once

#include <map>
#include <string>

#include "core/engine/engine.h"

namespace sparkd::core {

// The one command that all ranks share, and what it means.
struct Composed {
  std::string engine;
  std::string command;
  std::string model;
  std::string host;
  uint32_t port = 0;
  uint32_t master_port = 0;
  uint32_t node_count = 1;
};

// Renders a recipe's command and works the overrides and extra arguments into it. `env` is what the command's variables
// will hold.
Result<Composed> compose(const Recipe& recipe, const v1::RunOptions& options, const Environment& env,
                         Strings& warnings);

}  // namespace sparkd::core
