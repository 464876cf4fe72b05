#pragma once

#include "core/engine/engine.h"

namespace sparkd::core {

v1::Demand demand_of(const Engine& engine, const v1::Launch& launch, const Command& command);

}  // namespace sparkd::core
