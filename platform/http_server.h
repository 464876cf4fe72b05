#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "platform/net.h"
#include "platform/result.h"

namespace sparkd::platform {

struct WebRequest {
  std::string path;  // The path has no query.
  std::string host;
  std::string authorization;
  bool from_loopback = false;
};

struct WebResponse {
  std::string content_type;
  std::string body;
  unsigned status = 200;
  std::map<std::string, std::string> headers;
};

// A small HTTP server for GET and HEAD. A request has 8 KiB and ten seconds, and no reply may be cached. Any thread may
// start the server; the handler runs on the server's own thread.
class HttpServer {
 public:
  using Handler = std::function<WebResponse(const WebRequest&)>;

  static Result<std::unique_ptr<HttpServer>> start(const Endpoint& endpoint, Handler handler);
  virtual ~HttpServer() = default;
  virtual uint16_t port() const = 0;
};

}  // namespace sparkd::platform
