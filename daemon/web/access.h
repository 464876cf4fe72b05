#pragma once

#include <string>

#include "platform/files.h"
#include "platform/http_server.h"
#include "sparkd/v1/client.pb.h"

// Decides who may read the controller's HTTP port, and describes how to reach it. Any thread.
namespace sparkd::daemon {

// Reads the token, or makes one on first use.
Result<std::string> load_http_token(const Path& state_folder);

// Programs on this machine may read, and so may whoever has the token.
bool may_read(const platform::WebRequest& request, const std::string& token);

v1::WebAccess describe_access(const platform::Endpoint& bound, const std::vector<platform::LocalAddress>& addresses,
                              const std::string& token);
// Returns the hosts at which a server on `bound` can be reached, with loopback first.
std::vector<std::string> reachable_hosts(const platform::Endpoint& bound,
                                         const std::vector<platform::LocalAddress>& addresses);

}  // namespace sparkd::daemon
