#pragma once

#include <map>

#include "core/gateway/dispatcher.h"
#include "platform/reactor.h"

namespace sparkd::daemon {

// The requests that wait for an engine, by priority and then by arrival. The gateway's thread owns it.
class WaitingLine {
 public:
  struct Waiter {
    virtual ~Waiter() = default;
    virtual const core::Dispatcher::Ticket& ticket() const = 0;
    // Asks for an engine again. It may remove itself from the line, and no other.
    virtual void proceed() = 0;
  };
  using Place = std::pair<int, uint64_t>;

  explicit WaitingLine(platform::Reactor& reactor) : reactor_(reactor) {}

  Place take_place(int priority) { return {-priority, ++arrivals_}; }
  void add(Place place, Waiter& waiter) { waiters_[place] = &waiter; }
  void remove(Place place) { waiters_.erase(place); }

  // Lets every request ask again.
  void serve_all();
  // Call this when a request has made room for others. Those that are held then ask again.
  void serve_soon();

 private:
  void serve_held();

  platform::Reactor& reactor_;
  std::map<Place, Waiter*> waiters_;
  uint64_t arrivals_ = 0;
  bool is_posted_ = false;
};

}  // namespace sparkd::daemon
