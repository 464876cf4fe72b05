#pragma once

#include <memory>

#include <grpcpp/impl/service_type.h>
#include <grpcpp/server.h>

#include "daemon/control/controller.h"
#include "daemon/handlers/enrollment.h"
#include "daemon/handlers/gateway.h"
#include "daemon/web/web_server.h"

// The two gRPC services, whose methods run on gRPC's threads and pass each request to its handler. Each service has a
// server of its own, so nothing that arrives over TCP can reach the client service.
namespace sparkd::daemon {

// A running server. The destructor cancels the calls in progress and waits for them.
struct RpcServer {
  ~RpcServer() {
    if (server) server->Shutdown(std::chrono::system_clock::now());
  }

  std::unique_ptr<grpc::Service> service;
  std::unique_ptr<grpc::Server> server;
};

// What the client service needs besides the controller.
struct ClientServiceOptions {
  Authority authority;
  WebServer* web = nullptr;
  ChatEndpoint chat;
};

Result<std::unique_ptr<RpcServer>> serve_agents(Controller& controller, const Authority& authority);
Result<std::unique_ptr<RpcServer>> serve_clients(Controller& controller, ClientServiceOptions options,
                                                 const Path& socket);

}  // namespace sparkd::daemon
