#pragma once

#include "core/engine/launch_builder.h"

// Decides what becomes of an engine's --download-dir. Pure; any thread.
namespace sparkd::core {

// Takes the flag away where it names the node's cache, which sparkd fills, and otherwise warns of what it costs. Call
// this once the launch has its mounts.
void settle_download_dir(LaunchBuilder& builder);

}  // namespace sparkd::core
