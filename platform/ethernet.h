#pragma once

#include <optional>
#include <string>

#include "platform/fd.h"

namespace sparkd::platform {

// Sends and receives Ethernet frames of type 0x88B5, which IEEE 802 keeps for local experiments. Such frames never
// leave their cable or switch. Any thread.
class FrameSocket {
 public:
  struct Frame {
    std::string interface;
    std::string peer;  // A hardware address of six bytes, or empty for a broadcast.
    std::string payload;
  };

  // Opening the socket takes CAP_NET_RAW.
  FrameSocket();
  explicit operator bool() const { return static_cast<bool>(socket_); }
  bool can_use(const std::string& interface) const;

  int descriptor() const { return socket_.get(); }
  // Neither call waits, and a frame that cannot be sent is dropped. Only the start of a payload is received.
  void send(const Frame& frame) const;
  std::optional<Frame> receive() const;

 private:
  Fd socket_;
};

}  // namespace sparkd::platform
