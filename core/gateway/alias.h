#pragma once

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/gateway.pb.h"

// Validates and compares the gateway's model aliases. Pure; any thread.
namespace sparkd::core {

Result<> check_alias(const v1::Alias& alias);
// Lists the differences, of which there are none if the two aliases mean the same.
Strings describe_changes(const v1::Alias& before, const v1::Alias& after);

}  // namespace sparkd::core
