#pragma once

#include "daemon/handlers/fan_out.h"

// A node's own failure is told to the sink, and is no error here.
namespace sparkd::daemon {

Result<> pull_assets(Controller& controller, const v1::PullRequest& request, const WorkSink& sink);
Result<> take_stock(Controller& controller, const v1::StockRequest& request, const WorkSink& sink);

}  // namespace sparkd::daemon
