#pragma once

#include <string>

// The request that asks a model to call a tool, and the verdict on its reply. Pure; any thread.
namespace sparkd::core {

// Returns the body of a chat request, without "model". `may_skip_thinking` is false for a tokenizer that refuses
// arguments for the chat template.
std::string tool_call_request(bool may_skip_thinking);

// Returns what is wrong with the engine's reply, or "" if it calls the tool.
std::string tool_call_failure(long status, const std::string& body);

}  // namespace sparkd::core
