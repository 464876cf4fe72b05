#pragma once

#include <memory>
#include <optional>

#include "daemon/web/access.h"
#include "daemon/web/site.h"

namespace sparkd::daemon {

// Serves the Site on its ports, and gives out the links to it. Any thread but the loop's.
class WebServer {
 public:
  static Result<std::unique_ptr<WebServer>> start(Controller& controller, const WebOptions& options);

  Result<v1::WebAccess> access() const;
  Result<v1::WebAccess> create_link(const ControlHandle& caller, v1::LinkRequest request);
  Result<> share_registries(const ControlHandle& caller, const std::string& digest);
  Result<v1::ConsoleSessionList> list_sessions();
  Result<v1::ConsoleSessionList> revoke_session(const ControlHandle& caller, const std::string& id);

 private:
  WebServer(Controller& controller, const std::string& token)
      : controller_(controller), token_(token), sessions_(controller.folder), site_(controller, sessions_, token) {}
  Result<> listen(const WebOptions& options);
  Result<platform::TlsFiles> own_certificate();

  Controller& controller_;
  const std::string token_;
  ConsoleSessions sessions_;
  Site site_;
  Result<WebListeners> listeners_;
  std::string certificate_sha256_;
  std::vector<std::unique_ptr<platform::HttpServer>> servers_;
};

// Blames the flag for a port that cannot be bound.
Error with_flag(Error error, const char* flag);

}  // namespace sparkd::daemon
