#pragma once

#include <functional>

#include "daemon/control/gateway_sync.h"

// The handlers of aliases, API keys and `chat`. Those that take a State run on the loop.
namespace sparkd::daemon {

Result<v1::GatewayStatus> set_alias(State& state, GatewaySync& gateway, const v1::Alias& alias);
Result<v1::GatewayStatus> remove_alias(State& state, GatewaySync& gateway, const std::string& name);
Result<v1::ApiKey> create_key(State& state, GatewaySync& gateway, const std::string& name);
Result<v1::GatewayStatus> revoke_key(State& state, GatewaySync& gateway, const std::string& name);

// The gateway's private port on loopback, through which `sparkd chat` goes.
struct ChatEndpoint {
  std::string url;
  std::string key;
};
// Relays one chat completion, and blocks until it ends. `write` returns false once the client has left.
Result<> relay_chat(const ChatEndpoint& endpoint, const std::string& body,
                    const std::function<bool(std::string_view)>& write);

}  // namespace sparkd::daemon
