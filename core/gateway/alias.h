#pragma once

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/gateway.pb.h"

// Validates the gateway's aliases, keys and origins, and compares aliases. Pure; any thread.
namespace sparkd::core {

Result<> check_alias(const v1::Alias& alias);
Result<> check_key(const v1::ApiKey& key);
// Reads a list of web origins, or `*`, and returns each as a browser sends it.
Result<Strings> parse_origins(const std::string& text);
// Lists the differences, of which there are none if the two aliases mean the same.
Strings describe_changes(const v1::Alias& before, const v1::Alias& after);

}  // namespace sparkd::core
