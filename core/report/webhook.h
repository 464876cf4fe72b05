#pragma once

#include <string>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// What a webhook is sent.
namespace sparkd::core {

// A failure or a recovery.
bool should_notify(const v1::Event& event);

struct WebhookPayload {
  Strings headers;
  std::string body;
};
WebhookPayload webhook_payload(const v1::Event& event, v1::Webhook::Format format);

v1::Webhook::Format guess_format(const std::string& url);

}  // namespace sparkd::core
