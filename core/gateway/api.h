#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "platform/result.h"

// The paths that the gateway serves, and its own replies in each API's format. Pure; any thread.
namespace sparkd::core {

// The error in the gateway's status if the owner wants none.
inline constexpr const char* kGatewayIsOff = "it is turned off by `--gateway none`";
// The code by which OpenAI's clients know that a prompt does not fit.
inline constexpr const char* kContextExceeded = "context_length_exceeded";

enum class Dialect : unsigned char { kOpenAi, kResponses, kAnthropic };

// A path that the gateway passes to an engine. No other path is passed on.
struct Operation {
  std::string_view path;
  Dialect dialect = Dialect::kOpenAi;
  std::string_view limit_field;  // Limits the reply's tokens. Empty unless a language model writes the reply.
  // Counts the prompt's tokens. Empty where a request without its limit is given all the room that there is.
  std::string_view count_path;
  std::string_view engine_path;  // Empty if it is `path`.
  bool streams_events = true;    // Otherwise, what it streams is not text.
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
// Returns the message in an error body of ours or of an engine's, or else the body's start.
std::string message_in(std::string_view body);

// The events that the gateway adds to one stream.
class OwnEvents {
 public:
  explicit OwnEvents(Dialect dialect) : dialect_(dialect) {}

  // `response_id` is the engine's, or empty while it has sent none.
  std::string keep_alive(std::string_view reason, const std::string& response_id);
  std::string error(const Refusal& refusal, const std::string& response_id);

 private:
  std::string begin_response(const std::string& response_id);

  Dialect dialect_;
  bool has_begun_ = false;
};

}  // namespace sparkd::core
