#pragma once

#include "core/control/decision.h"

// What `sparkd profile save` stores, and what `sparkd profile use` does. Each replica is a member of its own. Pure; any
// thread.
namespace sparkd::core {

// The deployments that run, and those that a request would load, except those in `left_out`.
Result<v1::Profile> make_profile(const Cluster& cluster, Sources& sources, const std::string& name,
                                 const Strings& left_out = {});

// Whether the profile's deployments run as they were saved, and no others but those that load on demand.
bool is_in_use(const Cluster& cluster, Sources& sources, const v1::Profile& profile);

struct ProfileUse {
  Decision decision;
  std::map<std::string, v1::IntentReply> members;
  Strings stopped;  // What runs now, and is stopped once the members are prepared.
};

// Leaves alone the members that run as they were saved, and prepares the others. profile_switch.h does the rest. A
// switch that is under way gives way to this one.
Result<ProfileUse> use_profile(const Cluster& cluster, Sources& sources, const v1::Profile& profile);

}  // namespace sparkd::core
