#pragma once

#include "daemon/control/state.h"

// The cluster's secrets. Each returns them all, without their values. For the loop alone.
namespace sparkd::daemon {

Result<v1::Secrets> list_secrets(State& state);
Result<v1::Secrets> set_secret(State& state, v1::Secret secret);
Result<v1::Secrets> remove_secret(State& state, const std::string& name, bool force);

}  // namespace sparkd::daemon
