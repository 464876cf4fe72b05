#pragma once

#include <string>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// What a webhook is sent.
namespace sparkd::core {

// A failure or a recovery.
bool is_noteworthy(const v1::Event& event);

struct Notice {
  Strings headers;
  std::string body;
};
Notice notice_of(const v1::Event& event, v1::Webhook::Format format);

// The URL up to its host, without a user or password. An error unless it is one that can be posted to.
Result<std::string> webhook_origin(const std::string& url);
v1::Webhook::Format guess_format(const std::string& url);

}  // namespace sparkd::core
