#pragma once

#include "daemon/control/state.h"

// The handlers of `sparkd secret`. Each returns all the secrets, without their values. They run on the loop.
namespace sparkd::daemon {

Result<v1::Secrets> list_secrets(State& state);
Result<v1::Secrets> set_secret(State& state, v1::Secret secret);
Result<v1::Secrets> remove_secret(State& state, const std::string& name, bool force);

}  // namespace sparkd::daemon
