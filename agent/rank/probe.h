#pragma once

#include <stop_token>

#include "agent/rank/executor.h"
#include "core/text/text.h"
#include "platform/http_client.h"

namespace sparkd::agent {

// A GET, with the engine's API key.
platform::HttpRequest engine_request(const v1::Probe& probe, const std::string& path);

// Tries the probe until it passes or one of its deadlines is over, and says each time why it has not. Returns the
// models that the engine lists, with the one that has answered first.
Result<core::Strings> await_probe(const v1::Probe& probe, const Activity& activity, const std::stop_token& stop);

// Tries the probe once, or without `prompts` only its list of models, and says whether the engine has answered.
// Refusing a request is an answer, and failing at it is not.
using HealthCheck = std::function<bool(bool prompts, std::chrono::milliseconds timeout)>;

// The probe must outlive the result.
HealthCheck health_check(const v1::Probe& probe, const std::stop_token& stop);

}  // namespace sparkd::agent
