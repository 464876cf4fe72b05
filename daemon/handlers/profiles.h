#pragma once

#include "daemon/control/experiment_registry.h"
#include "daemon/control/state.h"

// The handlers of `sparkd profile`. core/control/profiles.h decides. They run on the loop.
namespace sparkd::daemon {

// Each of these three returns the profiles as they are afterwards, without their recipes.
Result<v1::Profiles> list_profiles(State& state);
Result<v1::Profiles> save_profile(State& state, const ExperimentRegistry& experiments, const std::string& name);
Result<v1::Profiles> remove_profile(State& state, const std::string& name);

Result<v1::ProfileReply> use_profile(State& state, const std::string& name);

}  // namespace sparkd::daemon
