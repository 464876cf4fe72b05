#pragma once

#include <cstdint>
#include <string>

#include "platform/files.h"

// The entry points of the agent, which looks after one node. Call them from the main thread.
namespace sparkd::agent {

struct AgentOptions {
  Path state_folder;
  Path sysroot = "/";
  std::string token;
  std::string name;
  std::string address;
  std::string user;
  std::vector<std::string> fabric;  // The interfaces that --fabric names.
  std::optional<uint64_t> transfer_limit;
  std::optional<uint64_t> serving_transfer_limit;
  std::optional<uint64_t> memory_floor;
};

// Enrolls the node without running the agent, and returns the node's name.
Result<std::string> enroll(const AgentOptions& options);

// Runs the agent until SIGINT or SIGTERM. Its ranks outlive it.
Result<> serve(const AgentOptions& options);

}  // namespace sparkd::agent
