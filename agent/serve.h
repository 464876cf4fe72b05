#pragma once

#include <cstdint>
#include <string>

#include "platform/files.h"

namespace sparkd::agent {

struct AgentOptions {
  Path state_folder;
  Path sysroot = "/";
  std::string token;
  std::string name;
  std::string address;
  std::string user;
  std::vector<std::string> fabric;  // Interfaces.
  std::optional<uint64_t> transfer_limit;
  std::optional<uint64_t> serving_transfer_limit;
  std::optional<uint64_t> memory_floor;
};

// Only joins, and returns the node's name.
Result<std::string> join(const AgentOptions& options);

// Runs the agent until SIGINT or SIGTERM. Its ranks outlive it.
Result<> serve(const AgentOptions& options);

}  // namespace sparkd::agent
