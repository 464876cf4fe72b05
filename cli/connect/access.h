#pragma once

#include "cli/connection/client.h"

// Finds the address and the key with which a program on this machine reaches the gateway. Main thread only.
namespace sparkd::cli {

// Returns the address without /v1. `given` is the user's, or empty.
Result<std::string> find_gateway(const Client& client, const v1::GatewayStatus& gateway, const std::string& given);

// Returns the key that an earlier `connect` has made here under that name, if it is still valid, or else a new one. A
// new one's name gets a number if it is taken.
Result<v1::ApiKey> obtain_key(const Client& client, const v1::GatewayStatus& gateway, const std::string& name);

}  // namespace sparkd::cli
