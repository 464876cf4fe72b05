#pragma once

#include "core/fabric/network.h"
#include "sparkd/v1/model.pb.h"

// Gives a launch the cluster's secrets that it refers to. Pure; any thread.
namespace sparkd::core {

// Adds the secrets that the launch names as $NAME, and HF_TOKEN in any case. A value that the launch itself gives a
// variable wins.
v1::Launch with_secrets(v1::Launch launch, const Environment& secrets);

// Returns a warning for each variable that names what looks like a secret, which the cluster lacks.
Strings missing_secrets(const v1::Launch& launch, const Environment& secrets);

bool names_secret(const v1::Launch& launch, const std::string& name);
// Fails if the cluster lacks a secret that an exported recipe's command requires.
Result<> check_demanded_secrets(const v1::Launch& launch, const Environment& secrets);

// Returns all the shell text that is given secrets.
std::string scripts_of(const v1::Launch& launch);

}  // namespace sparkd::core
