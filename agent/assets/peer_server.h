#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "core/text/text.h"
#include "platform/blocking_socket.h"
#include "platform/net.h"
#include "platform/workers.h"
#include "sparkd/v1/agent.pb.h"

namespace sparkd::agent {

// Serves peers the files, images and kernels that the controller has granted them. Its port is open only while some
// grant may still be used. Any thread may call it.
class PeerServer {
 public:
  // A connection must begin within this time, and may then last.
  static constexpr std::chrono::seconds kGrantLife{60};

  using Sink = std::function<bool(std::string_view)>;
  struct Callbacks {
    std::function<platform::Fd(const v1::AssetRequest&, const v1::File&)> open_file;
    std::function<Result<>(const v1::ImagePin&, size_t left_out, const Sink&, const std::stop_token&)> save_image;
    // The throttle gets the size of each chunk sent, and may block to limit the rate.
    std::function<void(size_t, const std::stop_token&)> throttle;
    std::function<v1::Manifest(const std::string& cache, const std::string& image)> list_kernels;
    std::function<platform::Fd(const std::string& cache, const v1::File&)> open_kernel;
  };

  explicit PeerServer(Callbacks callbacks) : callbacks_(std::move(callbacks)) {}

  // Accepts the grant, and returns the server's port.
  Result<uint16_t> grant(const v1::Call::Grant& grant, bool on_loopback);

 private:
  struct Granted {
    v1::Pass pass;
    std::shared_ptr<const v1::AssetRequest> content;
    std::chrono::milliseconds expires;
  };

  void accept_all(const platform::Listener& listener, const std::stop_token& stop);
  bool still_needed();
  Result<Granted> authorize(const std::string& greeting, const std::string& address);
  Result<> serve_connection(platform::BlockingSocket& wire, const std::string& address, const std::stop_token& stop);
  Result<> serve_kernels(platform::BlockingSocket& wire, const v1::AssetRequest& content,
                         const std::stop_token& stop) const;
  Result<> relay(platform::BlockingSocket& wire, const v1::Pass& pass, const std::stop_token& stop) const;
  Result<> send_file(platform::BlockingSocket& wire, int file, uint64_t offset, uint64_t size,
                     const std::stop_token& stop) const;
  Result<> send_image(platform::BlockingSocket& wire, const v1::ImagePin& image, size_t left_out,
                      const core::Strings& keys, const std::stop_token& stop) const;

  const Callbacks callbacks_;
  std::mutex mutex_;
  std::map<std::string, Granted> grants_;  // By ticket.
  uint16_t port_ = 0;
  std::atomic<int> connections_ = 0;
  platform::Workers acceptors_;
};

}  // namespace sparkd::agent
