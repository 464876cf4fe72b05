#pragma once

#include <chrono>
#include <string>
#include <thread>
#include <vector>

#include "platform/net.h"

// Finding a server on the local networks by a UDP broadcast. An answer proves nothing; TLS does that afterwards.
namespace sparkd::platform {

// Answers those who ask with `name`, for as long as the thread lives.
Result<std::jthread> answer_discovery(uint16_t port, std::string name);

// The addresses that answer within `patience`, on any network that this machine is on.
std::vector<Endpoint> discover(uint16_t port, const std::string& name, std::chrono::milliseconds timeout);

}  // namespace sparkd::platform
