#pragma once

#include <stop_token>

#include "agent/runtime/executor.h"
#include "core/text/text.h"
#include "platform/http_client.h"

// The health probe of an engine, over HTTP. These block, and any thread but the loop may call them.
namespace sparkd::agent {

// What the probe reports while the engine answers 401. No deadline runs meanwhile.
inline constexpr const char* kWantsKey = "the engine wants an API key";

// Builds a GET with the engine's API key.
platform::HttpRequest engine_request(const v1::Probe& probe, const std::string& path);

// Repeats the probe until it passes or a deadline is over, and reports why each try failed. The result has the names
// that the engine lists, and the card of the model that answered, whose name is first.
Result<v1::RankReport> await_probe(const v1::Probe& probe, const Activity& activity, const std::stop_token& stop);

// Asks the model to call a tool, once.
v1::ToolCall try_tool_call(const v1::Probe& probe, const std::string& model, const std::stop_token& stop);

// Runs the probe once (without `prompts`, only its list of models), and returns whether the engine answered. A refusal
// counts as an answer, and a server error does not.
using HealthCheck = std::function<bool(bool prompts, std::chrono::milliseconds timeout)>;

// The probe must outlive the result.
HealthCheck health_check(const v1::Probe& probe, const std::stop_token& stop);

}  // namespace sparkd::agent
