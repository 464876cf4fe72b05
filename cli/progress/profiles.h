#pragma once

#include "cli/connection/client.h"

namespace sparkd::cli {

// Says what `profile use` has set in motion and, unless it is `detached`, shows its progress until every deployment
// serves and the others have ended. The controller makes the switch, and the client only watches. Main thread only.
Result<> follow_profile(const Client& client, const v1::Profile& profile, const v1::ProfileReply& reply, bool detached);

}  // namespace sparkd::cli
