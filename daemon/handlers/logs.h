#pragma once

#include <functional>

#include "daemon/control/control_handle.h"

// The handlers of `logs` and `events`. They block, so the loop must not call them.
namespace sparkd::daemon {

// Merges the ranks' logs by time, with secrets masked. `write` is also called with empty replies, several times a
// second, and ends the stream by returning false.
Result<> stream_logs(const ControlHandle& control, const v1::LogsRequest& request,
                     const std::function<bool(const v1::LogsReply&)>& write);

// Sends the stored events and, if the request follows, each new one. `write` is as above.
Result<> stream_events(const ControlHandle& control, const Path& state_folder, const v1::EventsRequest& request,
                       const std::function<bool(const v1::EventsReply&)>& write);

}  // namespace sparkd::daemon
