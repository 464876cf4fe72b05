#pragma once

#include "core/fabric/network.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

// The launch with those of the cluster's secrets that it names as $NAME, and with HF_TOKEN in any case. A value that
// the launch gives a variable itself wins.
v1::Launch with_secrets(v1::Launch launch, const Environment& secrets);

// For each variable that names what looks like a secret, where there is none.
Strings missing_secrets(const v1::Launch& launch, const Environment& secrets);

bool names_secret(const v1::Launch& launch, const std::string& name);
// Those that an exported recipe's command cannot do without.
Result<> check_demanded_secrets(const v1::Launch& launch, const Environment& secrets);

// All the shell text that is given secrets.
std::string scripts_of(const v1::Launch& launch);

}  // namespace sparkd::core
