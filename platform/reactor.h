#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "platform/files.h"
#include "platform/loop.h"
#include "platform/net.h"
#include "platform/tls.h"

// Asynchronous TCP streams, for the gateway. Only the reactor's thread may use it and its streams.
namespace sparkd::platform {

// A TCP connection, with or without TLS. Destroying a stream closes it, and its listener hears nothing more.
class Stream {
 public:
  // No method of a stream calls the listener before it returns. The listener may destroy the stream.
  struct Listener {
    virtual ~Listener() = default;
    virtual void on_data(std::string_view bytes) = 0;
    // `error` is empty if the peer has closed its side in good order.
    virtual void on_end(const std::string& error) = 0;
    // This is called once a backlog has been sent.
    virtual void on_drained() = 0;
  };
  class Socket;

  explicit Stream(std::shared_ptr<Socket> socket) : socket_(std::move(socket)) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  // Sets the listener, and starts reading.
  void set_listener(Listener& listener);
  // A read that is under way is still delivered.
  void pause();
  void resume();

  // Bytes that cannot be sent at once are copied, unless `owner` keeps them alive.
  void write(std::string_view bytes, std::shared_ptr<const std::string> owner = {});
  // Closes the sending side, once all has been sent.
  void finish();

  size_t backlog() const;
  uint64_t sent() const;
  bool has_connected() const;
  bool is_from_loopback() const;

 private:
  std::shared_ptr<Socket> socket_;
};

// A loop that serves many streams.
class Reactor : public Loop {
 public:
  using Accept = std::function<void(std::unique_ptr<Stream>)>;

  Reactor();
  ~Reactor();

  // Returns the port. TLS files that change are read again.
  Result<uint16_t> listen(const Endpoint& endpoint, const std::optional<TlsFiles>& tls, Accept accept);
  void stop_listening();
  // The stream can be written to at once. A server's certificate is checked against the system's authorities.
  std::unique_ptr<Stream> connect(const std::string& host, uint16_t port, bool tls);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Takes as many descriptors as the system allows this process, and returns their number.
size_t raise_descriptor_limit();

}  // namespace sparkd::platform
