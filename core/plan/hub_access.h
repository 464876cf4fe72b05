#pragma once

#include "core/plan/stored_secrets.h"

// Which Hub a launch asks, and whether the owner's token may go there.
namespace sparkd::core {

// Whether the launch points its downloads at a server other than the Hub and the owner's `mirrors`.
bool names_foreign_hub(const v1::Launch& launch, const Strings& mirrors);

// An image or an `env_file` may name another server too, which only the rank's own script can see.
void name_trusted_hubs(const Strings& mirrors, v1::Plan& plan);

Environment without_hub_tokens(Environment secrets);

// With the cluster's mirror, unless it names a Hub itself. For a `foreign` one, the cache's token file is hidden.
v1::Launch with_hub(v1::Launch launch, const std::string& mirror, bool foreign);

}  // namespace sparkd::core
