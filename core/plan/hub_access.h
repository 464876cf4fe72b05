#pragma once

#include "core/plan/stored_secrets.h"

// Decides which Hub a launch uses, and whether the owner's token may be sent there. Pure; any thread.
namespace sparkd::core {

// Returns whether the launch downloads from a server other than the Hub and the owner's `mirrors`.
bool names_foreign_hub(const v1::Launch& launch, const Strings& mirrors);

// Tells each rank the trusted Hubs, since an image or an `env_file` may name a server that only the rank can see.
void name_trusted_hubs(const Strings& mirrors, v1::Plan& plan);

Environment without_hub_tokens(Environment secrets);

// Adds the cluster's mirror, unless the launch names a Hub itself. A `foreign` Hub gets the cache's token file hidden.
v1::Launch with_hub(v1::Launch launch, const std::string& mirror, bool foreign);

}  // namespace sparkd::core
