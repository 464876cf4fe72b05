#pragma once

#include <optional>
#include <string>

#include "platform/fd.h"

namespace sparkd::platform {

// Ethernet frames of the type that IEEE 802 keeps for local experiments, 0x88B5. They never leave their cable or
// switch.
class FrameSocket {
 public:
  struct Frame {
    std::string interface;
    std::string peer;  // Six bytes. Empty to send to all.
    std::string payload;
  };

  // It takes CAP_NET_RAW.
  FrameSocket();
  explicit operator bool() const { return static_cast<bool>(socket_); }
  bool can_use(const std::string& interface) const;

  int descriptor() const { return socket_.get(); }
  // Neither waits, and a frame that cannot be sent is dropped. Only the start of a payload is received.
  void send(const Frame& frame) const;
  std::optional<Frame> receive() const;

 private:
  Fd socket_;
};

}  // namespace sparkd::platform
