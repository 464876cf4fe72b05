#pragma once

#include <optional>
#include <string>

#include "platform/files.h"
#include "platform/http_server.h"
#include "sparkd/v1/client.pb.h"

// Decides who may use the controller's HTTP ports, and describes how to reach them. Any thread.
namespace sparkd::daemon {

// Reads the token, or makes one on first use.
Result<std::string> load_http_token(const Path& state_folder);

// Returns the credential in the Authorization header, or "".
std::string bearer_of(const platform::WebRequest& request);

// Programs on this machine may read, and so may whoever has the token.
bool may_read(const platform::WebRequest& request, const std::string& token);

// Fails unless a session may be used for this request: nobody else can have read it on its way, and it comes from the
// console's own page, under a name that no other site can have. `origin` is the one that the session was made for.
Result<> check_session_route(const platform::WebRequest& request, const std::string& origin);

// Where the controller is told to listen.
struct WebOptions {
  platform::Endpoint http;
  bool http_required = true;  // If false, a busy port only costs the metrics and the console.
  std::optional<platform::Endpoint> https;
  std::optional<platform::TlsFiles> tls;  // Without these, the controller makes a certificate of its own.
};

// Where it does listen.
struct WebListeners {
  platform::Endpoint http;
  std::optional<platform::Endpoint> https;
};

v1::WebAccess describe_access(const platform::Endpoint& bound, const std::vector<platform::LocalAddress>& addresses,
                              const std::string& token);
// Returns the origins at which a browser can sign in. One that the user has given is the only one.
std::vector<std::string> sign_in_origins(const WebListeners& listeners,
                                         const std::vector<platform::LocalAddress>& addresses,
                                         const std::string& given);
// Returns the hosts at which a server on `bound` can be reached, with loopback first.
std::vector<std::string> reachable_hosts(const platform::Endpoint& bound,
                                         const std::vector<platform::LocalAddress>& addresses);

}  // namespace sparkd::daemon
