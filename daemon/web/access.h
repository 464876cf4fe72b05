#pragma once

#include <string>

#include "platform/files.h"
#include "platform/http_server.h"
#include "sparkd/v1/client.pb.h"

// Who may read the controller's HTTP port.
namespace sparkd::daemon {

// Made on first use.
Result<std::string> load_http_token(const Path& state_folder);

// Whoever has the token, and programs on this machine.
bool may_read(const platform::WebRequest& request, const std::string& token);

v1::WebAccess describe_access(const platform::Endpoint& bound, const std::vector<platform::LocalAddress>& addresses,
                              const std::string& token);
// Where a server that is bound so can be reached. Loopback comes first.
std::vector<std::string> reachable_hosts(const platform::Endpoint& bound,
                                         const std::vector<platform::LocalAddress>& addresses);

}  // namespace sparkd::daemon
