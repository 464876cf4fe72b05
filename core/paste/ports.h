#pragma once

#include "core/paste/container.h"

// Decides where an engine listens, now that it has its node's network and no published ports. Pure; any thread.
namespace sparkd::core {

// The engine's port and address, as its command has them.
struct Listening {
  uint32_t port = 0;
  bool port_is_known = false;  // If not, `port` is only the engine's usual one.
  bool port_can_move = false;
  bool host_is_known = false;
  bool host_can_move = false;
};

struct PortChoice {
  uint32_t port = 0;
  std::string host;     // Empty leaves it as it is.
  bool closed = false;  // The port stays closed even where the cluster opens ports by default.
};

// A published port becomes the engine's own, and opens nothing to the LAN. The ports hold no marks.
Result<PortChoice> choose_port(const Listening& engine, Container& container);

}  // namespace sparkd::core
