#pragma once

#include <optional>

#include "daemon/web/access.h"
#include "platform/files.h"
#include "platform/net.h"

namespace sparkd::daemon {

struct ControllerOptions {
  Path state_folder;
  platform::Endpoint listen;
  WebOptions web;
  std::optional<platform::Endpoint> gateway;
  bool gateway_required = true;  // If false, a busy port only costs the gateway.
  std::optional<platform::TlsFiles> gateway_tls;
  std::vector<std::string> users;  // Who may use the client socket, besides the controller's own user and root.
  std::optional<std::chrono::seconds> certificate_lifetime;
};

// Starts the controller with its servers and threads, and runs it until SIGINT or SIGTERM. The main thread calls it.
Result<> serve(const ControllerOptions& options);

}  // namespace sparkd::daemon
