#include "core/health/clients.h"

#include "core/text/sizes.h"

namespace sparkd::core {

ClientActivity client_activity(const ClientSockets& before, const ClientSockets& now) {
  constexpr uint64_t kSmallPiece = 1000;
  ClientActivity activity{.connected = !now.empty()};
  for (const auto& [id, socket] : now) {
    const ClientSocket earlier = before.contains(id) ? before.at(id) : ClientSocket();
    const uint64_t bytes = less_or_zero(socket.sent_bytes, earlier.sent_bytes);
    const uint64_t pieces = less_or_zero(socket.sent_segments, earlier.sent_segments);
    const uint64_t requests = less_or_zero(socket.received_segments, earlier.received_segments);
    activity.flowing |= bytes > 0 && (requests == 0 || (pieces > 4 * requests && bytes / pieces < kSmallPiece));
    activity.waiting |= socket.unanswered;
    activity.backed_up |= socket.backed_up;
  }
  return activity;
}

}  // namespace sparkd::core
