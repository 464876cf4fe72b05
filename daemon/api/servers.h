#pragma once

#include <memory>

#include "daemon/control/controller.h"
#include "daemon/handlers/enrollment.h"
#include "daemon/handlers/gateway.h"

// The two gRPC services, whose methods run on gRPC's threads and pass each request to its handler. Each service has a
// server of its own, so nothing that arrives over TCP can reach the client service.
namespace sparkd::daemon {

// A running server. The destructor cancels the calls in progress and waits for them.
class RpcServer {
 public:
  virtual ~RpcServer() = default;
};

// What the client service needs besides the controller.
struct ClientServiceOptions {
  Authority authority;
  ChatEndpoint chat;
  std::function<Result<v1::WebAccess>()> web_access;  // Any thread may call it.
};

Result<std::unique_ptr<RpcServer>> serve_agents(Controller& controller, const Authority& authority);
Result<std::unique_ptr<RpcServer>> serve_clients(Controller& controller, ClientServiceOptions options,
                                                 const Path& socket);

}  // namespace sparkd::daemon
