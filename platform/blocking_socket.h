#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "platform/fd.h"
#include "platform/tls.h"

struct ssl_st;

namespace sparkd::platform {

// A TCP connection for bulk data, for one thread at a time. Calls block, and fail as kUnavailable once a stop is
// requested.
class BlockingSocket {
 public:
  BlockingSocket(Fd socket, const std::stop_token& stop);
  BlockingSocket(const BlockingSocket&) = delete;
  BlockingSocket& operator=(const BlockingSocket&) = delete;
  ~BlockingSocket();

  // Limits each read and write from now on.
  void set_timeout(std::chrono::seconds timeout);
  // Switches to TLS 1.3, in which each end proves that it has the key.
  Result<> secure(const std::string& key, bool as_server);
  // Switches to TLS, as a server with this certificate.
  Result<> serve_tls(const TlsFiles& files);

  Result<> write(std::string_view data);
  Result<> write_file(int file, uint64_t offset, size_t size);
  // Reads at least one byte.
  Result<size_t> read(std::span<char> room);
  // Reads a line without its line feed, and takes no byte after that.
  Result<std::string> read_line();
  // Passes bytes both ways, until either end closes. `pace` is told of each piece. Do not call this after secure().
  void join(BlockingSocket& other, const std::function<void(size_t)>& pace);

 private:
  const Fd socket_;
  const std::stop_callback<std::function<void()>> on_stop_;
  std::string key_;
  std::unique_ptr<ssl_st, void (*)(ssl_st*)> tls_;
  std::string buffer_;
};

}  // namespace sparkd::platform
