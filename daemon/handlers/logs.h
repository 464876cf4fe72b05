#pragma once

#include <functional>

#include "daemon/control/controller.h"
#include "sparkd/v1/client.pb.h"

namespace sparkd::daemon {

// Merges the ranks' logs by time, with secrets masked. `write` is also called with empty replies, several times a
// second, and ends the stream by returning false. Not for the loop's thread.
Result<> stream_logs(Controller& controller, const v1::LogsRequest& request,
                     const std::function<bool(const v1::LogsReply&)>& write);

}  // namespace sparkd::daemon
