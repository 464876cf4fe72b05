#pragma once

#include "core/report/json.h"
#include "daemon/control/controller.h"

// What a reader may see without a session. `query` is that of the request. Any thread but the loop's.
namespace sparkd::daemon {

// The status, the latest events, and the token rates after the time `since`.
core::Json read_status(Controller& controller, const std::string& query);
core::Json read_fabric(Controller& controller);
// The stored samples of the cluster, or of one `node` or `deployment`, over the last `hours`.
Result<core::Json> read_history(const Controller& controller, const std::string& query);
std::string read_metrics(Controller& controller, size_t console_sessions);

}  // namespace sparkd::daemon
