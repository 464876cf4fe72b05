#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "platform/net.h"
#include "platform/tls.h"

namespace sparkd::platform {

struct WebRequest {
  std::string path;  // The path has no query.
  std::string host;
  std::string authorization;
  bool from_loopback = false;
  bool over_tls = false;
  std::string method = "GET";
  std::string origin;
  std::string fetch_site;  // A browser's Sec-Fetch-Site.
  std::string query;
  std::string user_agent;
  std::string peer;
  std::string body;
};

// The body of a reply that is sent as it comes into being.
struct WebStream {
  // Blocks until the client takes the bytes. Returns false if it does not.
  std::function<bool(std::string_view)> write;
  // Returns false once the client has gone, or the server is ending.
  std::function<bool()> wanted;
};

struct WebResponse {
  std::string content_type;
  std::string body;
  unsigned status = 200;
  std::map<std::string, std::string> headers;
  std::function<void(const WebStream&)> stream;  // If set, it writes the body.
};

// A small HTTP server with a thread for each request, on which the handler may block. A request has ten seconds to
// arrive, and no reply may be cached. The destructor ends all requests and waits for them. Any thread.
class HttpServer {
 public:
  using Handler = std::function<WebResponse(const WebRequest&)>;
  static constexpr size_t kMaxBodyBytes = size_t{512} * 1024;

  // The TLS files are read for each connection, so a renewed certificate needs no restart.
  static Result<std::unique_ptr<HttpServer>> start(const Endpoint& endpoint, Handler handler,
                                                   std::optional<TlsFiles> tls = {});
  uint16_t port() const { return listener_.port; }

 private:
  HttpServer(Listener listener, Handler handler, std::optional<TlsFiles> tls);
  void accept_all(const std::stop_token& stop) const;

  const Listener listener_;
  const Handler handler_;
  const std::optional<TlsFiles> tls_;
  std::jthread acceptor_;
};

}  // namespace sparkd::platform
