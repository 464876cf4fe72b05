#pragma once

#include <algorithm>
#include <functional>
#include <set>
#include "daemon/gateway/connection_pool.h"
#include "daemon/gateway/limits.h"
#include "daemon/gateway/route_table.h"
#include "platform/clock.h"

namespace sparkd::daemon {

class Holding;

// What all of the gateway's connections share. It belongs to the reactor's thread.
struct Site {
  const GatewayLimits limits;
  Switchboard& board;
  platform::Reactor& reactor;
  Pool pool;
  size_t held_bytes = 0;
  bool closing = false;
  std::set<Holding*> uploads;  // The bodies that are still arriving.
};

// Counts a body's bytes among those that are held, for as long as it lives.
class Holding {
 public:
  explicit Holding(Site& site) : site_(site) {}
  Holding(const Holding&) = delete;
  Holding& operator=(const Holding&) = delete;
  ~Holding() {
    end_upload();
    site_.held_bytes -= bytes_;
  }

  // `turn_away` is called if another body needs the room more, and must destroy this object.
  void begin_upload(std::function<void()> turn_away) {
    turn_away_ = std::move(turn_away);
    site_.uploads.insert(this);
  }
  void end_upload() { site_.uploads.erase(this); }

  // False if there is no room for them. The upload that has held the most for the longest makes way first, so that
  // slow senders cannot keep others out.
  bool add(size_t more) {
    bytes_ += more;
    site_.held_bytes += more;
    const GatewayLimits& limits = site_.limits;
    const size_t room = limits.held_bytes + (bytes_ <= limits.usual_body_bytes ? limits.held_bytes / 4 : 0);
    while (bytes_ > limits.small_body_bytes && site_.held_bytes > room) {
      const auto cost = [now = platform::monotonic_time()](const Holding* it) {
        return it->bytes_ * static_cast<size_t>((now - it->began_).count() + 1);
      };
      const Holding* worst = std::ranges::max(site_.uploads, {}, cost);
      if (worst == this) return false;
      std::function(worst->turn_away_)();
    }
    return true;
  }
  size_t bytes() const { return bytes_; }

 private:
  Site& site_;
  size_t bytes_ = 0;
  const std::chrono::milliseconds began_ = platform::monotonic_time();
  std::function<void()> turn_away_;
};

}  // namespace sparkd::daemon
