#pragma once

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
};

// Only joins, and returns the node's name.
Result<std::string> join(const AgentOptions& options);

// Runs the agent until SIGINT or SIGTERM. Its ranks outlive it.
Result<> serve(const AgentOptions& options);

}  // namespace sparkd::agent
