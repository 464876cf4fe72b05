#pragma once

#include "core/text/text.h"
#include "sparkd/v1/model.pb.h"

// Finds the port that a rank's health probe uses. Pure; any thread.
namespace sparkd::core {

// Returns the port of the engine's API, or 0 for a rank that has no probe.
inline uint32_t port_of(const v1::Probe& probe) {
  return static_cast<uint32_t>(to_integer(split(probe.base_url(), ':').back()).value_or(0));
}

}  // namespace sparkd::core
