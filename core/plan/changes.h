#pragma once

#include "core/text/text.h"
#include "sparkd/v1/model.pb.h"

// Describes how two launches differ. Pure; any thread.
namespace sparkd::core {

// Returns one line for each difference, with secrets masked. `ignored` names settings to leave out, such as
// "flag --port". Without any, the result is empty only if the launches are equal.
Strings describe_changes(v1::Launch before, const v1::Launch& after, const Strings& ignored = {});

}  // namespace sparkd::core
