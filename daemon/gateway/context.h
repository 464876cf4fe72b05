#pragma once

#include <algorithm>
#include <functional>
#include <set>

#include "core/gateway/prefixes.h"
#include "daemon/gateway/connection_pool.h"
#include "daemon/gateway/limits.h"
#include "daemon/gateway/route_table.h"
#include "daemon/gateway/waiting_line.h"
#include "platform/clock.h"

namespace sparkd::daemon {

class BufferReservation;

// What all of the gateway's connections share. The gateway's thread owns it.
struct GatewayContext {
  const GatewayLimits limits;
  RouteTable& route_table;
  platform::Reactor& reactor;
  const std::string id;  // As in v1::GatewayStatus.
  WaitingLine waiting{reactor};
  ConnectionPool pool;
  core::SeenPrefixes prefixes;
  size_t buffered_bytes = 0;
  bool draining = false;
  std::set<BufferReservation*> uploads;  // The bodies that are still arriving.
};

// Counts one request body's bytes against the gateway's limit, for as long as the reservation lives.
class BufferReservation {
 public:
  explicit BufferReservation(GatewayContext& context) : context_(context) {}
  BufferReservation(const BufferReservation&) = delete;
  BufferReservation& operator=(const BufferReservation&) = delete;
  ~BufferReservation() {
    end_upload();
    context_.buffered_bytes -= bytes_;
  }

  // `reject` is called if another body needs the room more, and must destroy this object.
  void begin_upload(std::function<void()> reject) {
    reject_ = std::move(reject);
    context_.uploads.insert(this);
  }
  void end_upload() { context_.uploads.erase(this); }

  // Returns false if there is no room for `more` bytes. The upload that has held the most for the longest makes way
  // first, so that slow senders cannot keep others out.
  bool add(size_t more) {
    bytes_ += more;
    context_.buffered_bytes += more;
    const GatewayLimits& limits = context_.limits;
    const size_t room = limits.buffered_bytes + (bytes_ <= limits.usual_body_bytes ? limits.buffered_bytes / 4 : 0);
    while (bytes_ > limits.small_body_bytes && context_.buffered_bytes > room) {
      const auto cost = [now = platform::monotonic_time()](const BufferReservation* it) {
        return it->bytes_ * static_cast<size_t>((now - it->began_).count() + 1);
      };
      const BufferReservation* costliest = std::ranges::max(context_.uploads, {}, cost);
      if (costliest == this) return false;
      std::function(costliest->reject_)();
    }
    return true;
  }
  size_t bytes() const { return bytes_; }

 private:
  GatewayContext& context_;
  size_t bytes_ = 0;
  const std::chrono::milliseconds began_ = platform::monotonic_time();
  std::function<void()> reject_;
};

}  // namespace sparkd::daemon
