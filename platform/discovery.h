#pragma once

#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include "platform/net.h"

// Finds a server on the local networks by UDP broadcast. An answer proves nothing; TLS does that afterwards. Any
// thread.
namespace sparkd::platform {

// Answers the broadcasts that ask for `name`, for as long as the returned thread lives.
Result<std::jthread> answer_discovery(uint16_t port, std::string name);

// Returns the addresses that answer within `timeout`, on any network that this machine is on.
std::vector<Endpoint> discover(uint16_t port, const std::string& name, std::chrono::milliseconds timeout);

}  // namespace sparkd::platform
