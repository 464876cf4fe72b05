#pragma once

#include "core/text/text.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

// One line for each difference, with secrets masked. Empty only if the launches are equal.
Strings describe_changes(v1::Launch before, const v1::Launch& after);

}  // namespace sparkd::core
