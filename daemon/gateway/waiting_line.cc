#include "daemon/gateway/waiting_line.h"

#include <set>
#include <utility>

namespace sparkd::daemon {

void WaitingLine::serve_all() {
  for (auto it = waiters_.begin(); it != waiters_.end();) (it++)->second->proceed();
}

void WaitingLine::serve_soon() {
  if (!waiters_.empty() && !std::exchange(is_posted_, true)) reactor_.post([this] { serve_held(); });
}

// Once a request stays held, the rest of its batch is not asked, so that a long line costs little.
void WaitingLine::serve_held() {
  is_posted_ = false;
  std::set<std::pair<std::string_view, std::string_view>> stuck;
  for (auto it = waiters_.begin(); it != waiters_.end();) {
    Waiter& waiter = *(it++)->second;
    const core::Dispatcher::Ticket& ticket = waiter.ticket();
    if (!ticket.held || stuck.contains({ticket.key->name, ticket.name})) continue;
    waiter.proceed();
    if (ticket.held) stuck.emplace(ticket.key->name, ticket.name);
  }
}

}  // namespace sparkd::daemon
