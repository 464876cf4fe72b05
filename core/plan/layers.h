#pragma once

#include "core/engine/program.h"

// Merges the engine's defaults, the recipe, its overrides and the command line. Pure; any thread.
namespace sparkd::core {

// A recipe's values, once its overrides and the command line have had their say.
struct MergedValues {
  Settings settings;
  Members env;
  std::string image;
};

ProgramHints program_hints(const Recipe& recipe, const v1::RunOptions& options, const Settings& settings);

// Merges, in rising precedence, the engine's defaults, the recipe, its overrides that match `node`, and the command
// line.
Result<MergedValues> apply_layers(const Recipe& recipe, const v1::RunOptions& options, const v1::Inventory& node,
                                  Strings& warnings);

// Adds a warning for each default and `-o` that nothing has used. Returns the reason for each such `-o` key.
std::map<std::string, std::string> warn_of_unused(const LaunchBuilder& builder);

}  // namespace sparkd::core
