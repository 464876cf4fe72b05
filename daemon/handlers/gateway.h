#pragma once

#include <functional>

#include "daemon/control/gateway_sync.h"
#include "daemon/control/on_loop.h"

// The handlers of aliases, API keys, usage and `chat`. Those that take a State run on the loop.
namespace sparkd::daemon {

Result<v1::GatewayStatus> set_alias(State& state, GatewaySync& gateway, const v1::Alias& alias);
Result<v1::GatewayStatus> remove_alias(State& state, GatewaySync& gateway, const std::string& name);
Result<v1::ApiKey> create_key(State& state, GatewaySync& gateway, const v1::ApiKey& wanted);
Result<v1::GatewayStatus> set_key(State& state, GatewaySync& gateway, const v1::ApiKey& wanted);
Result<v1::GatewayStatus> revoke_key(State& state, GatewaySync& gateway, const std::string& name);

// These two block, and include every request that has ended.
Result<v1::UsageRows> report_usage(OnLoop<GatewaySync> gateway, const Path& state_folder, const v1::UsageQuery& query);
Result<> stream_requests(OnLoop<GatewaySync> gateway, const Path& state_folder, v1::RequestsQuery query,
                         const std::function<bool(const v1::RequestEntries&)>& write);

// The gateway's private port on loopback, through which `sparkd chat` goes.
struct ChatEndpoint {
  std::string url;
  std::string key;
};
// Relays one chat completion, and blocks until it ends. `write` returns false once the client has left.
Result<> relay_chat(const ChatEndpoint& endpoint, const std::string& body,
                    const std::function<bool(std::string_view)>& write);

}  // namespace sparkd::daemon
