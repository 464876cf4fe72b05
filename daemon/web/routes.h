#pragma once

#include "daemon/control/controller.h"
#include "platform/http_server.h"

namespace sparkd::daemon {

// The status page, its data and /metrics. Not to be called from the loop.
platform::WebResponse answer_web(Controller& controller, const platform::WebRequest& request, const std::string& token);

}  // namespace sparkd::daemon
