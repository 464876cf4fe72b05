#include "platform/http_server.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "platform/loop.h"

namespace sparkd::platform {
namespace {

namespace asio = boost::asio;
namespace web = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::chrono::seconds kRequestTime{10};
constexpr int kMaxConnections = 256;

// One request and its reply.
class Exchange : public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(tcp::socket socket, std::shared_ptr<const HttpServer::Handler> handler)
      : socket_(std::move(socket)), deadline_(socket_.get_executor(), kRequestTime), handler_(std::move(handler)) {}

  void start() {
    deadline_.async_wait([weak = weak_from_this()](const error_code& error) {
      if (const auto self = weak.lock(); self && !error) self->socket_.close();
    });
    web::async_read(socket_, buffer_, request_, [self = shared_from_this()](const error_code& error, size_t) {
      if (!error) self->reply();
    });
  }

 private:
  WebRequest summary() const {
    const std::string target(request_.target());
    error_code gone;
    const bool from_loopback = socket_.remote_endpoint(gone).address().is_loopback() && !gone;
    return {target.substr(0, target.find('?')), std::string(request_[web::field::host]),
            std::string(request_[web::field::authorization]), from_loopback};
  }

  void reply() {
    const bool head = request_.method() == web::verb::head;
    if (!head && request_.method() != web::verb::get) {
      reply_.result(web::status::method_not_allowed);
    } else {
      WebResponse page = (*handler_)(summary());
      reply_.result(page.status);
      reply_.set(web::field::content_type, page.content_type);
      for (const auto& [name, value] : page.headers) reply_.set(name, value);
      reply_.body() = std::move(page.body);
    }
    reply_.set(web::field::cache_control, "no-store");
    reply_.set("X-Content-Type-Options", "nosniff");
    reply_.keep_alive(false);
    reply_.prepare_payload();
    if (head) reply_.body().clear();
    web::async_write(socket_, reply_, [self = shared_from_this()](const error_code&, size_t) {});
  }

  tcp::socket socket_;
  asio::steady_timer deadline_;
  std::shared_ptr<const HttpServer::Handler> handler_;
  boost::beast::flat_buffer buffer_;
  web::request<web::empty_body> request_;
  web::response<web::string_body> reply_;
};

class Server final : public HttpServer {
 public:
  // Throws if the address cannot be bound.
  Server(const Endpoint& endpoint, Handler handler)
      : handler_(std::make_shared<Handler>(std::move(handler))),
        acceptor_(loop_.context(), {asio::ip::make_address(endpoint.host), endpoint.port}),
        port_(acceptor_.local_endpoint().port()) {
    loop_.post([this] { accept(); });
  }
  ~Server() override { loop_.stop(); }

  uint16_t port() const override { return port_; }

 private:
  void accept() {
    acceptor_.async_accept([this](const error_code& error, tcp::socket socket) {
      if (error) return loop_.after(kPauseAfterFailedAccept, [this] { accept(); });
      // Every open exchange holds the handler.
      if (handler_.use_count() <= kMaxConnections) {
        std::make_shared<Exchange>(std::move(socket), handler_)->start();
      }
      accept();
    });
  }

  std::shared_ptr<const Handler> handler_;
  Loop loop_;
  tcp::acceptor acceptor_;
  uint16_t port_;
};

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::start(const Endpoint& endpoint, Handler handler) {
  try {
    return std::make_unique<Server>(endpoint, std::move(handler));
  } catch (const boost::system::system_error& error) {
    return fail(fmt::format("cannot listen on {}: {}", endpoint.text(), error.code().message()));
  }
}

}  // namespace sparkd::platform
