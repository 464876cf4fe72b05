#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "platform/net.h"
#include "platform/result.h"

namespace sparkd::platform {

struct Page {
  std::string content_type;
  std::string body;
};

// Answers GET and HEAD on a thread of its own. A request has 8 KiB and ten seconds.
class HttpServer {
 public:
  // Takes the path without its query. No page means 404.
  using Handler = std::function<std::optional<Page>(std::string_view path)>;

  static Result<std::unique_ptr<HttpServer>> start(const Endpoint& endpoint, Handler handler);
  virtual ~HttpServer() = default;
  virtual uint16_t port() const = 0;
};

}  // namespace sparkd::platform
