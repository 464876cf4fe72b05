#pragma once

#include <functional>

#include "daemon/control/controller.h"

namespace sparkd::daemon {

// The client's end of a command.
struct ExecPeer {
  std::function<std::optional<v1::ExecInput>()> read;  // Nothing once the client has gone or has sent all.
  std::function<bool(const v1::ExecOutput&)> write;
  std::function<bool()> gone;
  std::function<void()> cancel;  // Makes `read` return.
};

// Relays between the client and the rank's agent until the command has ended. Not for the loop's thread.
Result<> relay_exec(Controller& controller, const v1::ExecRequest::Start& start, const ExecPeer& peer);

}  // namespace sparkd::daemon
