#pragma once

#include <memory>

#include "daemon/control/controller.h"

// The two gRPC services. Each has a server of its own, so nothing that arrives over TCP can reach the client's.
namespace sparkd::daemon {

// Destroying it cancels the calls in progress and waits for them.
class RpcServer {
 public:
  virtual ~RpcServer() = default;
};

Result<std::unique_ptr<RpcServer>> serve_agents(Controller& controller);
Result<std::unique_ptr<RpcServer>> serve_clients(Controller& controller, const Path& socket);

}  // namespace sparkd::daemon
