#pragma once

#include "core/engine/engine.h"

// Builds the engine's command from a recipe and the user's options. Pure; any thread.
namespace sparkd::core {

// Renders or generates the command that all ranks share, and works the settings and the user's arguments into it. The
// launch gets its engine, model, node count, host and ports. `env` is what the command's variables will hold.
Result<LaunchBuilder> build_command(const Recipe& recipe, const v1::RunOptions& options, const Environment& env,
                                    Settings& settings, v1::Launch& launch, Strings& warnings);

}  // namespace sparkd::core
