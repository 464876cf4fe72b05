#pragma once

#include "daemon/control/controller.h"
#include "platform/http_server.h"

namespace sparkd::daemon {

// Answers a request for the status page, its data or /metrics. The HTTP server's thread calls it.
platform::WebResponse answer_web(Controller& controller, const std::string& token, const platform::WebRequest& request);

}  // namespace sparkd::daemon
