#pragma once

#include "core/engine/engine.h"

// Reads from an engine's flags how much memory a launch will ask for. Pure; any thread.
namespace sparkd::core {

v1::Demand demand_of(const Engine& engine, const v1::Launch& launch, const Command& command);

}  // namespace sparkd::core
