#include <sys/socket.h>

#include <atomic>
#include <list>
#include <thread>

#include "agent/calls/link_test.h"
#include "platform/net.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using platform::Fd;

// One core limits a stream to about 30 Gb/s.
constexpr size_t kStreams = 8;
constexpr size_t kPieceBytes = size_t{256} * 1024;
constexpr auto kConnectTimeout = 5s;

// Stopping the returned thread ends any call that waits on the socket.
template <typename Work>
std::jthread on_thread(Fd socket, Work work) {
  return std::jthread([socket = std::move(socket), work](const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, [&] { ::shutdown(socket.get(), SHUT_RDWR); });
    work(socket.get(), stop);
  });
}

// The receiver counts what has arrived, so the sender's buffers cannot flatter a slow link.
Result<v1::LinkReading> receive(const v1::LinkTest& test, const OnListening& listening, const std::stop_token& stop) {
  const platform::Listener listener = TRY(platform::listen_tcp({test.address(), 0}));
  listening(listener.port);
  std::atomic<size_t> greeted = 0;
  std::atomic<uint64_t> bytes = 0;
  const auto count = [&](int socket, const std::stop_token& ended) {
    std::string piece(test.token().size(), '\0');
    if (::recv(socket, piece.data(), piece.size(), MSG_WAITALL) < 0 || piece != test.token()) return;
    ++greeted;
    piece.resize(kPieceBytes);
    for (ssize_t more = 0; !ended.stop_requested() && (more = ::recv(socket, piece.data(), piece.size(), 0)) > 0;)
      bytes += more;
  };
  std::list<std::jthread> streams;
  for (const auto deadline = Clock::now() + kConnectTimeout; greeted < kStreams;) {
    if (Clock::now() > deadline || streams.size() > 4 * kStreams ||
        platform::wait_readable(listener.socket.get(), stop, 5ms) == platform::Wake::kStopped)
      return fail("the sender's connections do not arrive", "check the firewalls");
    if (Fd socket = platform::accept_tcp(listener).first) streams.push_back(on_thread(std::move(socket), count));
  }
  const std::chrono::milliseconds duration(test.duration_ms());
  platform::pause(stop, duration / 5);
  const uint64_t before = bytes;
  const auto began = Clock::now();
  platform::pause(stop, duration);
  if (bytes == 0) return fail("small packets arrive, and large ones do not", "check the MTU");
  v1::LinkReading reading;
  reading.set_value(8 * static_cast<double>(bytes - before) /
                    std::chrono::duration<double>(Clock::now() - began).count());
  return reading;
}

// Sends until the call is cancelled.
Result<v1::LinkReading> send(const v1::LinkTest& test, const std::stop_token& stop) {
  std::vector<Fd> sockets;
  while (sockets.size() < kStreams) {
    sockets.push_back(TRY(platform::connect_tcp({test.address(), static_cast<uint16_t>(test.port())}, 3s)));
    // At the end, what is still queued is dropped, and does not crowd the next test.
    const linger at_once{.l_onoff = 1};
    ::setsockopt(sockets.back().get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    TRY(platform::write_all(sockets.back().get(), test.token()));
  }
  const std::string piece(kPieceBytes, '\0');
  const auto flood = [&](int socket, const std::stop_token& /*ended*/) {
    while (::send(socket, piece.data(), piece.size(), MSG_NOSIGNAL) >= 0 || errno == EAGAIN) {
    }
  };
  std::list<std::jthread> streams;
  for (Fd& socket : sockets) streams.push_back(on_thread(std::move(socket), flood));
  platform::pause(stop, 2 * std::chrono::milliseconds(test.duration_ms()) + kConnectTimeout);
  return v1::LinkReading();
}

}  // namespace

Result<v1::LinkReading> test_over_tcp(const v1::LinkTest& test, const OnListening& listening,
                                      const std::stop_token& stop) {
  return test.port() == 0 ? receive(test, listening, stop) : send(test, stop);
}

}  // namespace sparkd::agent
