#pragma once

#include <optional>

#include "platform/files.h"
#include "platform/net.h"

namespace sparkd::daemon {

struct ControllerOptions {
  Path state_folder;
  platform::Endpoint listen;
  platform::Endpoint http;
  bool http_required = true;  // Otherwise a busy port only costs the metrics and the page.
  std::optional<platform::Endpoint> gateway;
  std::vector<std::string> users;  // Who may use the client socket, besides the controller's own user and root.
  std::optional<std::chrono::seconds> certificate_lifetime;
};

// Runs the controller until SIGINT or SIGTERM.
Result<> serve(const ControllerOptions& options);

}  // namespace sparkd::daemon
