#pragma once

#include "daemon/control/control_handle.h"
#include "daemon/control/webhook_notifier.h"

// The handlers of `sparkd webhook`. Each returns the webhooks as they are afterwards.
namespace sparkd::daemon {

// These two handlers run on the loop.
Result<v1::Webhooks> add_webhook(State& state, WebhookNotifier& notifier, const v1::Webhook& request);
Result<v1::Webhooks> remove_webhook(State& state, WebhookNotifier& notifier, const std::string& name);

// Sends a test event and waits for the reply, so the loop must not call it.
Result<v1::Webhooks> test_webhook(const ControlHandle& control, OnLoop<WebhookNotifier> notifier,
                                  const std::string& name);

}  // namespace sparkd::daemon
