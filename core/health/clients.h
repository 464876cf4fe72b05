#pragma once

#include <cstdint>
#include <map>

// Tells from TCP counters whether an engine is answering its clients. Pure; any thread.
namespace sparkd::core {

// The engine's end of a client's connection, as the kernel counts it.
struct ClientSocket {
  uint64_t sent_bytes = 0;
  uint64_t sent_segments = 0;
  uint64_t received_segments = 0;
  bool unanswered = false;  // The client has sent last.
  bool backed_up = false;   // The client has not taken all that was sent.
};

using ClientSockets = std::map<uint64_t, ClientSocket>;  // Keyed by the kernel's socket id.

// The state of an engine's clients, not counting sparkd's own requests.
struct ClientActivity {
  bool connected = false;
  bool waiting = false;
  bool backed_up = false;
  bool flowing = false;
};

// A reply flows if it goes on without a new request, or comes in many small pieces. Polls of /health and /metrics do
// neither, and a hung engine answers those too.
ClientActivity client_activity(const ClientSockets& before, const ClientSockets& now);

}  // namespace sparkd::core
