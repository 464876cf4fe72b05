#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "platform/result.h"

// The paths that the gateway serves, and its error replies in each API's format. Pure; any thread.
namespace sparkd::core {

// The error in the gateway's status if the owner wants none.
inline constexpr const char* kGatewayIsOff = "it is turned off by `--gateway none`";

enum class Dialect : unsigned char { kOpenAi, kResponses, kAnthropic };

// A path that the gateway passes to an engine. No other path is passed on.
struct Operation {
  std::string_view path;
  std::string_view engine_path;  // The engine's path, relative to /v1.
  Dialect dialect = Dialect::kOpenAi;
};
const Operation* find_operation(std::string_view path);
// Returns "" for /v1/models, and NAME for /v1/models/NAME.
std::optional<std::string> model_in_path(std::string_view path);

// Returns whether a Host header names this machine's loopback. Any other name may belong to a web site that has been
// pointed at loopback, or to a proxy that others can reach.
bool names_loopback(std::string_view host);

// A request that the gateway answers with an error.
struct Refusal {
  unsigned status = 0;
  std::string code;  // The error's name for programs, and the label of a metric.
  std::string message;
  unsigned retry_after_s = 0;
};
Refusal refusal_of(unsigned status, std::string code, const Error& error, unsigned retry_after_s = 0);

std::string error_body(const Refusal& refusal, Dialect dialect);
// Formats the error as an event, for a stream that has begun.
std::string error_event(const Refusal& refusal, Dialect dialect);
// Returns the message in an error body of ours or of an engine's, or else the body's start.
std::string message_in(std::string_view body);

}  // namespace sparkd::core
