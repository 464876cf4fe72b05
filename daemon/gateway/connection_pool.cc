#include "daemon/gateway/connection_pool.h"

namespace sparkd::daemon {

std::unique_ptr<platform::Stream> ConnectionPool::take(const std::string& backend) {
  std::unique_ptr<platform::Stream> stream;
  for (std::list<Idle>& idle = idle_[backend]; !stream && !idle.empty(); idle.pop_back())
    stream = std::move(idle.back().stream);
  return stream;
}

void ConnectionPool::keep(const std::string& backend, std::unique_ptr<platform::Stream> stream,
                          std::chrono::milliseconds now) {
  Idle& idle = idle_[backend].emplace_back();
  idle.stream = std::move(stream);
  idle.since = now;
  idle.stream->set_listener(idle);
  idle.stream->resume();
}

void ConnectionPool::sweep(std::chrono::milliseconds now) {
  for (auto& [backend, idle] : idle_) idle.remove_if([&](const Idle& it) { return now - it.since >= kMaxIdleTime; });
  std::erase_if(idle_, [](const auto& it) { return it.second.empty(); });
}

}  // namespace sparkd::daemon
