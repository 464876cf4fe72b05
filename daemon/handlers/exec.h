#pragma once

#include <functional>

#include "daemon/control/control_handle.h"

namespace sparkd::daemon {

// The client's end of a command that `exec` or `shell` runs.
struct ExecPeer {
  std::function<std::optional<v1::ExecInput>()> read;  // Returns nothing once the client is gone or done.
  std::function<bool(const v1::ExecOutput&)> write;
  std::function<bool()> gone;
  std::function<void()> cancel;  // Makes `read` return.
};

// Relays between the client and the rank's agent until the command has ended. Blocks, so the loop must not call it.
Result<> relay_exec(const ControlHandle& control, const v1::ExecRequest::Start& start, const ExecPeer& peer);

}  // namespace sparkd::daemon
