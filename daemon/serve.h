#pragma once

#include <optional>

#include "platform/files.h"
#include "platform/net.h"
#include "platform/reactor.h"

namespace sparkd::daemon {

struct ControllerOptions {
  Path state_folder;
  platform::Endpoint listen;
  platform::Endpoint http;
  bool http_required = true;  // If false, a busy port only costs the metrics and the page.
  std::optional<platform::Endpoint> gateway;
  bool gateway_required = true;  // If false, a busy port only costs the gateway.
  std::optional<platform::TlsFiles> gateway_tls;
  std::vector<std::string> users;  // Who may use the client socket, besides the controller's own user and root.
  std::optional<std::chrono::seconds> certificate_lifetime;
};

// Starts the controller with its servers and threads, and runs it until SIGINT or SIGTERM. The main thread calls it.
Result<> serve(const ControllerOptions& options);

}  // namespace sparkd::daemon
