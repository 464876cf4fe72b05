#pragma once

#include "cli/connection/client.h"

// Finds the address and the key with which a program on this machine reaches the gateway. Main thread only.
namespace sparkd::cli {

// Returns the address without /v1. `given` is the user's, or empty.
Result<std::string> find_gateway(const Client& client, const v1::GatewayStatus& gateway, const std::string& given);

// Returns the key that an earlier `connect` has made here under that name, if it is still valid, or else a new one. A
// name that is taken gets a number, unless the user has chosen it: that key's limits would not hold for the new one.
Result<v1::ApiKey> obtain_key(const Client& client, const v1::GatewayStatus& gateway, const std::string& name,
                              bool is_chosen);

}  // namespace sparkd::cli
