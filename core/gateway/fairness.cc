#include "core/gateway/fairness.h"

#include <algorithm>

namespace sparkd::core {

void EngineQueue::add(uint64_t number, const std::string& key, size_t bytes, bool streams) {
  ++in_flight_;
  silent_.emplace(number, Request{key, std::max(bytes, kLeastRequestBytes), streams});
}

// A reply that is not streamed hands its place to the next, since nothing else would tell that this one has begun.
void EngineQueue::remove(uint64_t number, bool streams) {
  --in_flight_;
  silent_.erase(number);
  set_running(streams && running_ > 0U ? std::optional(*running_ - 1) : running_);
}

// The engine's count is seconds old, and includes the requests of its other clients.
void EngineQueue::set_running(std::optional<uint32_t> running) {
  running_ = running ? std::optional(std::min(*running, in_flight_)) : std::nullopt;
}

// Silence alone does not show that a request waits: a reply that is not streamed is silent to its end. So only as many
// of the newest count as the engine is not working on, and without its count, only streams do.
bool EngineQueue::has_share_of(const std::string& key, bool only_streams) const {
  size_t bytes = 0;
  uint32_t waiting = in_flight_ - running_.value_or(0);
  for (auto it = silent_.rbegin(); it != silent_.rend() && waiting > 0 && bytes < kShareBytes; ++it, --waiting) {
    if (it->second.key == key && (it->second.streams || (running_ && !only_streams))) bytes += it->second.bytes;
  }
  return bytes >= kShareBytes;
}

void RecentKeys::note(const std::string& key, Time now) {
  if (key != last_key_) {
    other_ = last_;
    last_key_ = key;
  }
  last_ = now;
}

bool RecentKeys::has_other_than(const std::string& key, Time now) const {
  const std::optional<Time>& when = key == last_key_ ? other_ : last_;
  return when && now - *when < kMemory;
}

}  // namespace sparkd::core
