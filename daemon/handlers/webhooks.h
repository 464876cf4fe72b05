#pragma once

#include "daemon/control/controller.h"

// Each returns the webhooks as they are then. Not for the loop's thread.
namespace sparkd::daemon {

Result<v1::Webhooks> add_webhook(Controller& controller, const v1::Webhook& request);
Result<v1::Webhooks> remove_webhook(Controller& controller, const std::string& name);
Result<v1::Webhooks> test_webhook(Controller& controller, const std::string& name);

}  // namespace sparkd::daemon
