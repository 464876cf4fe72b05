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

v1::Webhook::Format guess_format(const std::string& url);

}  // namespace sparkd::core
