#pragma once

#include "daemon/gateway/limits.h"
#include "daemon/gateway/pool.h"
#include "daemon/gateway/switchboard.h"

namespace sparkd::daemon {

// What all of the gateway's connections share. It belongs to the reactor's thread.
struct Site {
  const GatewayLimits limits;
  Switchboard& board;
  platform::Reactor& reactor;
  Pool pool;
  size_t held_bytes = 0;
  bool closing = false;
};

// Counts a body's bytes among those that are held, for as long as it lives.
class Holding {
 public:
  explicit Holding(Site& site) : site_(site) {}
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;
  ~Holding() { site_.held_bytes -= bytes_; }

  // False if there is no room for them.
  bool add(size_t more) {
    bytes_ += more;
    site_.held_bytes += more;
    return bytes_ <= site_.limits.small_body_bytes || site_.held_bytes <= site_.limits.held_bytes;
  }
  size_t bytes() const { return bytes_; }

 private:
  Site& site_;
  size_t bytes_ = 0;
};

}  // namespace sparkd::daemon
