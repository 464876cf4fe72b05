#pragma once

#include "core/engine/engine.h"

// Builds the health probe of an engine. Pure; any thread.
namespace sparkd::core {

std::string url_of(const std::string& host, uint32_t port);

// Listing the model proves nothing: engines do that, and pass their health checks, while unable to produce a token.
v1::Probe readiness_probe(const Engine& engine, const v1::Launch& launch, const Command& command);

}  // namespace sparkd::core
