#pragma once

#include "daemon/controller.h"

namespace sparkd::daemon {

// Returns once the job is stored. Not for the loop's thread.
Result<v1::IntentReply> submit_job(Controller& controller, const v1::JobRequest& request);

}  // namespace sparkd::daemon
