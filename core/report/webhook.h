#pragma once

#include <string>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// Decides which events webhooks are sent, and formats them for each service. Pure; any thread.
namespace sparkd::core {

// Returns whether the event is a failure or a recovery.
bool should_notify(const v1::Event& event);

struct WebhookPayload {
  Strings headers;
  std::string body;
};
WebhookPayload webhook_payload(const v1::Event& event, v1::Webhook::Format format);

v1::Webhook::Format guess_format(const std::string& url);

}  // namespace sparkd::core
