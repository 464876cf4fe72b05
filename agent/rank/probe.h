#pragma once

#include <stop_token>

#include "agent/rank/executor.h"

namespace sparkd::agent {

// Tries the probe until it passes, and says each time why it has not. False if a stop came first.
bool await_probe(const v1::Probe& probe, const Activity& activity, const std::stop_token& stop);

}  // namespace sparkd::agent
