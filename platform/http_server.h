#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "platform/net.h"
#include "platform/result.h"

namespace sparkd::platform {

struct WebRequest {
  std::string path;  // Without the query.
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

// Answers GET and HEAD on a thread of its own. A request has 8 KiB and ten seconds. No reply may be cached.
class HttpServer {
 public:
  using Handler = std::function<WebResponse(const WebRequest&)>;

  static Result<std::unique_ptr<HttpServer>> start(const Endpoint& endpoint, Handler handler);
  virtual ~HttpServer() = default;
  virtual uint16_t port() const = 0;
};

}  // namespace sparkd::platform
