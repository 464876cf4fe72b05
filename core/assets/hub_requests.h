#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "platform/result.h"

// What the agent and the client share in asking the Hub, and what its errors mean. Pure; any thread.
namespace sparkd::core {

inline constexpr long kTooManyRequests = 429;

struct HubRefusal {
  long status = 0;
  std::string code;     // X-Error-Code.
  std::string message;  // X-Error-Message.
  std::string repository;
  std::string host;          // The Hub's. Empty if it was the Hub's file server that answered.
  std::string token_remedy;  // How to give a token. Empty if one was sent.
};

// The error is kUnavailable unless the Hub itself has refused, and kBadInput if the Hub has no such thing.
Failure explain_refusal(const HubRefusal& refusal);

// Returns the repository that a path on the Hub is about.
std::string repository_in(const std::string& path);

// Returns the headers for reading no more than the start of a file.
std::vector<std::string> headers_for_start(const std::string& path, uint64_t most_bytes);

// Returns the path and query of the page that a Link header marks as the next, or "".
std::string next_path(const std::string& link);

}  // namespace sparkd::core
