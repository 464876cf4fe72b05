#include "platform/http_server.h"

#include <poll.h>

#include <array>
#include <atomic>
#include <list>

#include "platform/blocking_socket.h"
#include "platform/http_parser.h"

namespace sparkd::platform {
namespace {

constexpr std::chrono::seconds kRequestTime{10};
constexpr std::chrono::seconds kTimeToTakeBytes{60};
constexpr size_t kMaxConnections = 256;

// One request and its reply.
class Exchange {
 public:
  Exchange(Fd socket, const std::stop_token& stop) : descriptor_(socket.get()), socket_(std::move(socket), stop) {
    socket_.set_timeout(kTimeToTakeBytes);
  }

  // Answers by itself a request that is malformed or too large.
  std::optional<WebRequest> receive(const std::string& peer, const std::optional<TlsFiles>& tls) {
    if (tls && !socket_.serve_tls(*tls)) return std::nullopt;
    HttpParser parser(HttpParser::Kind::kRequest);
    std::string body;
    for (auto step = parser.step(body); step != HttpParser::Step::kDone; step = parser.step(body)) {
      if (step > HttpParser::Step::kDone) return refuse(400, "The request is not HTTP, or its head is too large.\n");
      if (body.size() > HttpServer::kMaxBodyBytes) break;
      if (step != HttpParser::Step::kMore) continue;
      std::array<char, 16384> room{};
      const Result<size_t> size = socket_.read(room);
      if (!size) return std::nullopt;
      parser.feed({room.data(), *size});
    }
    if (body.size() > HttpServer::kMaxBodyBytes) return refuse(413, "The request is over the limit of 512 KiB.\n");
    const HttpHead& head = parser.head();
    const size_t mark = std::min(head.target.find('?'), head.target.size());
    return WebRequest{.path = head.target.substr(0, mark),
                      .host = std::string(head.field("host")),
                      .authorization = std::string(head.field("authorization")),
                      .from_loopback = peer.starts_with("127."),
                      .over_tls = tls.has_value(),
                      .method = head.method,
                      .origin = std::string(head.field("origin")),
                      .fetch_site = std::string(head.field("sec-fetch-site")),
                      .query = head.target.substr(std::min(mark + 1, head.target.size())),
                      .user_agent = std::string(head.field("user-agent")),
                      .peer = peer,
                      .body = std::move(body)};
  }

  void send(const WebResponse& reply, bool head_only) {
    HttpHead head{.status = reply.status, .fields = {reply.headers.begin(), reply.headers.end()}};
    head.fields.insert(
        head.fields.end(),
        {{"Content-Type", reply.content_type}, {"Cache-Control", "no-store"}, {"X-Content-Type-Options", "nosniff"}});
    head.chunked = static_cast<bool>(reply.stream);
    if (!head.chunked) head.length = reply.body.size();
    if (!socket_.write(serialize_head(head) + (head_only ? "" : reply.body)) || head_only || !reply.stream) return;
    const auto write_chunk = [this](std::string_view bytes) {
      std::string chunk;
      append_chunk(chunk, bytes);
      return socket_.write(chunk).has_value();
    };
    reply.stream({[&](std::string_view bytes) { return bytes.empty() || write_chunk(bytes); },
                  [this] {
                    pollfd closed{descriptor_, POLLRDHUP, 0};
                    return ::poll(&closed, 1, 0) <= 0;
                  }});
    write_chunk("");
  }

 private:
  std::nullopt_t refuse(unsigned status, const char* text) {
    send({"text/plain", text, status}, false);
    return std::nullopt;
  }

  const int descriptor_;
  BlockingSocket socket_;
};

struct Visit {
  const std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::now() + kRequestTime;
  std::atomic<bool> received = false;
  std::atomic<bool> done = false;
  std::jthread thread;
};

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::start(const Endpoint& endpoint, Handler handler,
                                                      std::optional<TlsFiles> tls) {
  if (tls) TRY(make_server_context(*tls));
  Listener listener = TRY(listen_tcp(endpoint));
  return std::unique_ptr<HttpServer>(new HttpServer(std::move(listener), std::move(handler), std::move(tls)));
}

HttpServer::HttpServer(Listener listener, Handler handler, std::optional<TlsFiles> tls)
    : listener_(std::move(listener)),
      handler_(std::move(handler)),
      tls_(std::move(tls)),
      acceptor_([this](const std::stop_token& stop) { accept_all(stop); }) {}

void HttpServer::accept_all(const std::stop_token& stop) const {
  std::list<Visit> visits;
  while (!stop.stop_requested()) {
    const Wake wake = wait_readable(listener_.socket.get(), stop, std::chrono::seconds(1));
    visits.remove_if([](const Visit& it) { return it.done.load(); });
    for (Visit& it : visits) {
      if (!it.received && std::chrono::steady_clock::now() > it.deadline) it.thread.request_stop();
    }
    if (wake != Wake::kReadable) continue;
    std::pair<Fd, std::string> client = accept_tcp(listener_);
    if (!client.first) pause(stop, kPauseAfterFailedAccept);
    if (!client.first || visits.size() >= kMaxConnections) continue;
    Visit& visit = visits.emplace_back();
    visit.thread = std::jthread([this, &visit, client = std::move(client)](const std::stop_token& own) mutable {
      Exchange exchange(std::move(client.first), own);
      const std::optional<WebRequest> request = exchange.receive(client.second, tls_);
      visit.received = true;
      if (request) exchange.send(handler_(*request), request->method == "HEAD");
      visit.done = true;
    });
  }
  for (Visit& it : visits) it.thread.request_stop();
}

}  // namespace sparkd::platform
