#pragma once

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/gateway.pb.h"

namespace sparkd::core {

Result<> check_alias(const v1::Alias& alias);
// In words. Empty if they mean the same.
Strings describe_changes(const v1::Alias& before, const v1::Alias& after);

}  // namespace sparkd::core
