#include "platform/reactor.h"

#include <netinet/tcp.h>
#include <sys/resource.h>

#include <deque>
#include <list>

#include <boost/asio/connect.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/ssl/stream.hpp>

#include "platform/log.h"

namespace sparkd::platform {

namespace asio = boost::asio;
namespace ssl = asio::ssl;
using asio::ip::tcp;
using boost::system::error_code;

namespace {

// Sockets use the loop's own executor, since a type-erased one costs time at every operation.
using Executor = asio::io_context::executor_type;
using TcpSocket = asio::basic_stream_socket<tcp, Executor>;

Result<std::shared_ptr<ssl::context>> server_context(const TlsFiles& files) {
  return std::make_shared<ssl::context>(TRY(make_server_context(files)).release());
}

}  // namespace

// The state of a stream, which operations under way keep alive.
class Stream::Socket : public std::enable_shared_from_this<Socket> {
 public:
  explicit Socket(TcpSocket socket) : tcp_(std::move(socket)) {}

  void accept(ssl::context* context) {
    error_code gone;
    from_loopback = tcp_.remote_endpoint(gone).address().is_loopback() && !gone;
    if (context != nullptr) tls_ = std::make_unique<Tls>(tcp_, *context);
    handshake(Tls::server);
  }

  void connect(const std::string& host, uint16_t port, ssl::context* context) {
    error_code is_name;
    const asio::ip::address address = asio::ip::make_address(host, is_name);
    if (context != nullptr) {
      tls_ = std::make_unique<Tls>(tcp_, *context);
      SSL* session = tls_->native_handle();
      if (is_name) SSL_set_tlsext_host_name(session, host.c_str());
      if (is_name) SSL_set1_host(session, host.c_str());
      if (!is_name) X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host.c_str());
    }
    if (!is_name) return dial({{address, port}});
    auto resolver = std::make_shared<tcp::resolver>(tcp_.get_executor());
    resolver->async_resolve(host, std::to_string(port),
                            [self = shared_from_this(), resolver](const error_code& error, const auto& found) {
                              error ? self->end(error) : self->dial({found.begin(), found.end()});
                            });
  }

  void close() {
    listener = nullptr;
    ended_ = true;
    error_code ignored;
    ignored = tcp_.close(ignored);
  }

  void read() {
    if (!connected || ended_ || paused || listener == nullptr || std::exchange(reading_, true)) return;
    auto done = [self = shared_from_this()](const error_code& error, size_t count) { self->deliver(error, count); };
    tls_ ? tls_->async_read_some(asio::buffer(buffer_), std::move(done))
         : tcp_.async_read_some(asio::buffer(buffer_), std::move(done));
  }

  void write(std::string_view bytes, std::shared_ptr<const std::string> owner) {
    if (broken_ || bytes.empty()) return;
    if (connected && !tls_ && queue_.empty()) {
      const ssize_t count = ::send(tcp_.native_handle(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      sent += static_cast<size_t>(std::max<ssize_t>(count, 0));
      bytes.remove_prefix(static_cast<size_t>(std::max<ssize_t>(count, 0)));
    }
    if (bytes.empty()) return;
    if (!owner) {
      owner = std::make_shared<const std::string>(bytes);
      bytes = *owner;
    }
    backlog += bytes.size();
    queue_.emplace_back(bytes, std::move(owner));
    flush();
  }

  void flush() {
    if (!connected || writing_) return;
    if (queue_.empty()) {
      if (finishing) ::shutdown(tcp_.native_handle(), SHUT_WR);
      return;
    }
    writing_ = true;
    auto done = [self = shared_from_this()](const error_code& error, size_t count) { self->advance(error, count); };
    const auto piece = asio::buffer(queue_.front().first.data(), queue_.front().first.size());
    tls_ ? tls_->async_write_some(piece, std::move(done)) : tcp_.async_write_some(piece, std::move(done));
  }

  Listener* listener = nullptr;
  bool paused = false;
  bool finishing = false;
  bool connected = false;
  bool from_loopback = false;
  size_t backlog = 0;
  uint64_t sent = 0;

 private:
  using Tls = ssl::stream<TcpSocket&>;
  static constexpr size_t kSmallBuffer = 4096;
  static constexpr size_t kLargeBuffer = size_t{16} * 1024;  // All other streams wait while one read is dealt with.

  void dial(const std::vector<tcp::endpoint>& endpoints) {
    if (ended_) return;
    asio::async_connect(tcp_, endpoints, [self = shared_from_this()](const error_code& error, const auto& /*peer*/) {
      error ? self->end(error) : self->handshake(Tls::client);
    });
  }

  // A peer whose machine has died is noticed within a minute.
  void handshake(Tls::handshake_type side) {
    const auto set = [&](int level, int name, int value) {
      ::setsockopt(tcp_.native_handle(), level, name, &value, sizeof value);
    };
    set(IPPROTO_TCP, TCP_NODELAY, 1);
    set(SOL_SOCKET, SO_KEEPALIVE, 1);
    set(IPPROTO_TCP, TCP_KEEPIDLE, 30);
    set(IPPROTO_TCP, TCP_KEEPINTVL, 10);
    set(IPPROTO_TCP, TCP_KEEPCNT, 3);
    if (!tls_) return begin();
    tls_->async_handshake(
        side, [self = shared_from_this()](const error_code& error) { error ? self->end(error) : self->begin(); });
  }

  void begin() {
    connected = true;
    flush();
    read();
  }

  // Thousands of streams mostly carry a few bytes at a time, so a buffer is large only while it is filled.
  void deliver(const error_code& error, size_t count) {
    if (error) return end(error);
    if (listener != nullptr) listener->on_data({buffer_.data(), count});
    const size_t size = count == buffer_.size() ? kLargeBuffer : count < kSmallBuffer ? kSmallBuffer : buffer_.size();
    if (size != buffer_.size()) buffer_ = std::vector<char>(size);
    reading_ = false;
    read();
  }

  // A peer may answer and close without reading all, so after a failed write it is the read that tells of the end.
  void advance(const error_code& error, size_t count) {
    writing_ = false;
    sent += count;
    backlog -= count;
    queue_.front().first.remove_prefix(count);
    if (queue_.front().first.empty()) queue_.pop_front();
    if (error) {
      broken_ = true;
      queue_.clear();
      backlog = 0;
    }
    flush();
    if (queue_.empty() && listener != nullptr) listener->on_drained();
  }

  void end(const error_code& error) {
    if (std::exchange(ended_, true) || listener == nullptr) return;
    const bool orderly = connected && (error == asio::error::eof || error == ssl::error::stream_truncated);
    listener->on_end(orderly ? "" : error.message());
  }

  TcpSocket tcp_;
  std::unique_ptr<Tls> tls_;
  std::vector<char> buffer_ = std::vector<char>(kSmallBuffer);
  std::list<std::pair<std::string_view, std::shared_ptr<const std::string>>> queue_;
  bool reading_ = false;
  bool writing_ = false;
  bool broken_ = false;
  bool ended_ = false;
};

Stream::~Stream() {
  socket_->close();
}
void Stream::set_listener(Listener& listener) {
  socket_->listener = &listener;
  socket_->read();
}
void Stream::pause() {
  socket_->paused = true;
}
void Stream::resume() {
  socket_->paused = false;
  socket_->read();
}
void Stream::write(std::string_view bytes, std::shared_ptr<const std::string> owner) {
  socket_->write(bytes, std::move(owner));
}
void Stream::finish() {
  socket_->finishing = true;
  socket_->flush();
}
size_t Stream::backlog() const {
  return socket_->backlog;
}
uint64_t Stream::sent() const {
  return socket_->sent;
}
bool Stream::has_connected() const {
  return socket_->connected;
}
bool Stream::is_from_loopback() const {
  return socket_->from_loopback;
}

struct Reactor::State {
  struct Acceptor {
    asio::basic_socket_acceptor<tcp, Executor> acceptor;
    Accept accept;
    std::optional<TlsFiles> files;
    std::shared_ptr<ssl::context> context;
    std::filesystem::file_time_type written;
  };

  static std::filesystem::file_time_type last_change(const TlsFiles& files) {
    std::error_code missing;
    return std::max(std::filesystem::last_write_time(files.certificate, missing),
                    std::filesystem::last_write_time(files.key, missing));
  }

  static void renew(Acceptor& entry) {
    if (!entry.files) return;
    const auto written = last_change(*entry.files);
    if (std::exchange(entry.written, written) == written) return;
    const auto context = server_context(*entry.files);
    if (!context) log_warning("{}; the earlier certificate stays", one_line(context.error()));
    entry.context = context.value_or(entry.context);
  }

  void await_client(Acceptor& entry) {
    if (!entry.acceptor.is_open()) return;
    entry.acceptor.async_accept([this, &entry](const error_code& error, TcpSocket accepted) {
      if (error) return loop.after(kPauseAfterFailedAccept, [this, &entry] { await_client(entry); });
      renew(entry);
      auto socket = std::make_shared<Stream::Socket>(std::move(accepted));
      socket->accept(entry.context.get());
      entry.accept(std::make_unique<Stream>(std::move(socket)));
      await_client(entry);
    });
  }

  ssl::context* client_context() {
    if (!client) {
      client = std::make_unique<ssl::context>(ssl::context::tls_client);
      SSL_CTX_set_default_verify_paths(client->native_handle());
      SSL_CTX_set_verify(client->native_handle(), SSL_VERIFY_PEER, nullptr);
    }
    return client.get();
  }

  Loop& loop;
  std::deque<Acceptor> acceptors;
  std::unique_ptr<ssl::context> client;
};

Reactor::Reactor() : state_(std::make_unique<State>(*this)) {}

Reactor::~Reactor() {
  stop();
}

Result<uint16_t> Reactor::listen(const Endpoint& endpoint, const std::optional<TlsFiles>& tls, Accept accept) try {
  const auto written = tls ? State::last_change(*tls) : std::filesystem::file_time_type();
  std::shared_ptr<ssl::context> secured;
  if (tls) secured = TRY(server_context(*tls));
  State::Acceptor& entry = state_->acceptors.emplace_back(
      State::Acceptor{{context().get_executor(), tcp::endpoint(asio::ip::make_address(endpoint.host), endpoint.port)},
                      std::move(accept),
                      tls,
                      std::move(secured),
                      written});
  state_->await_client(entry);
  return entry.acceptor.local_endpoint().port();
} catch (const boost::system::system_error& error) {
  return fail(fmt::format("cannot listen on {}: {}", endpoint.text(), error.code().message()));
}

void Reactor::stop_listening() {
  error_code ignored;
  for (State::Acceptor& entry : state_->acceptors) ignored = entry.acceptor.close(ignored);
}

std::unique_ptr<Stream> Reactor::connect(const std::string& host, uint16_t port, bool tls) {
  auto socket = std::make_shared<Stream::Socket>(TcpSocket(context().get_executor()));
  socket->connect(host, port, tls ? state_->client_context() : nullptr);
  return std::make_unique<Stream>(std::move(socket));
}

size_t raise_descriptor_limit() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const rlim_t before = std::exchange(limit.rlim_cur, limit.rlim_max);
  return ::setrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : before;
}

}  // namespace sparkd::platform
