#pragma once

#include "daemon/control/controller.h"

namespace sparkd::daemon {

// Returns once the job is stored. Not for the loop's thread.
Result<v1::IntentReply> submit_job(Controller& controller, const v1::JobRequest& request);

// The rest is for the loop alone.
// The revision's launch is from core::as_job, and `pins` have the images that it is to keep to.
Result<v1::IntentReply> store_job(Controller& controller, const std::string& name, v1::Revision revision,
                                  const v1::Outcome& pins = {});

}  // namespace sparkd::daemon
