#include "platform/blocking_socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>

namespace sparkd::platform {
namespace {

constexpr size_t kPiece = 262'144;

Failure broken() {
  const int code = errno;
  ERR_clear_error();
  return unavailable(code == 0        ? "the connection was closed"
                     : code == EAGAIN ? "the connection has fallen silent"
                                      : "the connection broke: " + std::generic_category().message(code));
}

unsigned server_key(SSL* tls, const char* /*identity*/, unsigned char* key, unsigned room) {
  return static_cast<unsigned>(
      static_cast<std::string*>(SSL_get_app_data(tls))->copy(reinterpret_cast<char*>(key), room));
}

unsigned client_key(SSL* tls, const char* /*hint*/, char* identity, unsigned /*identity_room*/, unsigned char* key,
                    unsigned room) {
  *fmt::format_to(identity, "peer") = 0;
  return server_key(tls, identity, key, room);
}

void set_option(const Fd& socket, int level, int name, int value) {
  ::setsockopt(socket.get(), level, name, &value, sizeof value);
}

}  // namespace

BlockingSocket::BlockingSocket(Fd socket, const std::stop_token& stop)
    : socket_(std::move(socket)),
      on_stop_(stop, [this] { ::shutdown(socket_.get(), SHUT_RDWR); }),
      tls_(nullptr, SSL_free) {
  set_option(socket_, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket_, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket_, IPPROTO_TCP, TCP_KEEPIDLE, 10);
  set_option(socket_, IPPROTO_TCP, TCP_KEEPINTVL, 2);
}

BlockingSocket::~BlockingSocket() = default;

void BlockingSocket::set_timeout(std::chrono::seconds timeout) {
  const timeval limit{.tv_sec = timeout.count()};
  for (const int name : {SO_SNDTIMEO, SO_RCVTIMEO}) ::setsockopt(socket_.get(), SOL_SOCKET, name, &limit, sizeof limit);
}

Result<> BlockingSocket::secure(const std::string& key, bool as_server) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  tls_.reset(SSL_new(context.get()));
  SSL* tls = tls_.get();
  key_ = key;
  SSL_set_app_data(tls, &key_);
  SSL_set_min_proto_version(tls, TLS1_3_VERSION);
  SSL_set_ciphersuites(tls, "TLS_AES_128_GCM_SHA256");
  SSL_set_num_tickets(tls, 0);
  SSL_set_read_ahead(tls, 1);
  SSL_set_default_read_buffer_len(tls, kPiece);
  SSL_set_psk_server_callback(tls, server_key);
  SSL_set_psk_client_callback(tls, client_key);
  SSL_set_fd(tls, socket_.get());
  // Only a handshake that used the key counts as reused. Any other would rest on a certificate that nobody checked.
  if ((as_server ? SSL_accept(tls) : SSL_connect(tls)) == 1 && SSL_session_reused(tls) == 1) return {};
  ERR_clear_error();
  return unavailable("the TLS handshake failed");
}

Result<> BlockingSocket::serve_tls(const TlsFiles& files) {
  tls_.reset(SSL_new(TRY(make_server_context(files)).get()));
  SSL_set_num_tickets(tls_.get(), 0);
  SSL_set_fd(tls_.get(), socket_.get());
  return SSL_accept(tls_.get()) == 1 ? Result<>() : broken();
}

Result<> BlockingSocket::write(std::string_view data) {
  while (!data.empty()) {
    errno = 0;
    const ssize_t sent = tls_ ? SSL_write(tls_.get(), data.data(), static_cast<int>(data.size()))
                              : ::send(socket_.get(), data.data(), data.size(), MSG_NOSIGNAL);
    if (sent <= 0 && errno != EINTR) return broken();
    data.remove_prefix(static_cast<size_t>(std::max<ssize_t>(sent, 0)));
  }
  return {};
}

Result<> BlockingSocket::write_file(int file, uint64_t offset, size_t size) {
  if (tls_) buffer_.resize(kPiece);
  for (const uint64_t end = offset + size; offset < end;) {
    errno = 0;
    auto place = static_cast<off_t>(offset);
    const ssize_t moved = tls_ ? ::pread(file, buffer_.data(), std::min<size_t>(kPiece, end - offset), place)
                               : ::sendfile(socket_.get(), file, &place, end - offset);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return broken();
    if (tls_) TRY(write({buffer_.data(), static_cast<size_t>(moved)}));
    offset += moved;
  }
  return {};
}

Result<size_t> BlockingSocket::read(std::span<char> room) {
  while (true) {
    errno = 0;
    const ssize_t got = tls_ ? SSL_read(tls_.get(), room.data(), static_cast<int>(room.size()))
                             : ::recv(socket_.get(), room.data(), room.size(), 0);
    if (got > 0) return static_cast<size_t>(got);
    if (errno != EINTR) return broken();
  }
}

Result<std::string> BlockingSocket::read_line() {
  constexpr size_t kMaxLineLength = 2048;
  std::string line;
  for (char byte = 0; line.size() < kMaxLineLength; line += byte) {
    TRY(read({&byte, 1}));
    if (byte == '\n') return line;
  }
  return unavailable("the other end does not speak our protocol");
}

void BlockingSocket::join(BlockingSocket& other, const std::function<void(size_t)>& pace) {
  buffer_.resize(kPiece);
  std::array<pollfd, 2> ends{{{socket_.get(), POLLIN, 0}, {other.socket_.get(), POLLIN, 0}}};
  while (::poll(ends.data(), ends.size(), -1) > 0) {
    const bool outward = ends[0].revents != 0;
    const Result<size_t> size = (outward ? *this : other).read(buffer_);
    if (!size || !(outward ? other : *this).write({buffer_.data(), *size})) return;
    pace(*size);
  }
}

}  // namespace sparkd::platform
