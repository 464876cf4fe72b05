#pragma once

#include "core/text/text.h"
#include "platform/result.h"

namespace sparkd::core {

// Says why an image's build has failed, from the end of its log. `ended` tells how its command ended. The remedy is
// empty if only the log can help. Pure; any thread.
Error explain_build(const Strings& log, Error ended);

}  // namespace sparkd::core
