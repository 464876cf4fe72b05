#pragma once

#include "daemon/control/controller.h"

// Aliases, keys and `chat`.
namespace sparkd::daemon {

// These four are for the loop.
Result<v1::GatewayStatus> set_alias(Controller& controller, const v1::Alias& alias);
Result<v1::GatewayStatus> remove_alias(Controller& controller, const std::string& name);
Result<v1::ApiKey> create_key(Controller& controller, const std::string& name);
Result<v1::GatewayStatus> revoke_key(Controller& controller, const std::string& name);

// `write` returns false once the client has left.
Result<> relay_chat(Controller& controller, const std::string& body,
                    const std::function<bool(std::string_view)>& write);

}  // namespace sparkd::daemon
