#pragma once

#include <string>

#include "platform/files.h"
#include "sparkd/v1/model.pb.h"

// Puts the scripts of payload/fast_start into a control directory, and gives the shell text that runs them. Any thread
// but the loop.
namespace sparkd::agent {

// This comes last in a fast start's prelude.
inline constexpr const char* kHookLine = R"(export PYTHONPATH="$SPARKD_DIR/fast-start${PYTHONPATH+:$PYTHONPATH}")";
inline constexpr const char* kParkCommand =
    R"([ -z "$PYTHONSAFEPATH" ] && exec python3 "$SPARKD_DIR/fast-start/sparkd_parking.py")";
// The parked process's parent has this name until the process has become the engine.
inline constexpr const char* kParkedName = "sparkd-parked";

Result<> write_fast_start_scripts(const Path& control_dir);
// Returns the shell text that reports the version of the engine's package, and the optional flags that it lacks.
std::string script_for_version(const v1::RankSpec& spec);
// The first settings of an attempt stay, since its parked process goes by them.
Result<> write_fast_start_settings(const Path& control_dir, const std::string& attempt, const v1::Preload& preload);

}  // namespace sparkd::agent
