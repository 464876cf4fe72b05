#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/gateway/api.h"

// Reads the error with which an engine refuses what does not fit its context, and puts it in each client's words. Pure;
// any thread.
namespace sparkd::core {

struct Overflow {
  std::string message;          // The engine's.
  uint64_t context_tokens = 0;  // These two are 0 if the engine does not say.
  uint64_t prompt_tokens = 0;
};

std::optional<Overflow> overflow_in(const std::string& message);
// SGLang and OpenAI refuse a limit that is too high whatever the prompt. Returns the highest that they name, or 0.
uint64_t longest_reply_in(const std::string& message);
// Returns the error after which a client of that API shortens its history.
Refusal refusal_of(const Overflow& overflow, Dialect dialect);

}  // namespace sparkd::core
