#pragma once

#include "sparkd/v1/model.pb.h"

// An attempt that belongs to a profile is prepared, and then waits for the profile's others.
// core/control/profile_switch.h ends that wait. Pure; any thread.
namespace sparkd::core {

inline bool awaits_profile(const v1::Attempt& attempt) {
  return !attempt.prepares_with().empty();
}

// The attempt that the group has, or is about to begin.
inline const v1::Attempt& coming_attempt(const v1::Group& group) {
  return group.has_next() ? group.next() : group.attempt();
}
inline v1::Attempt& coming_attempt(v1::Group& group) {
  return group.has_next() ? *group.mutable_next() : *group.mutable_attempt();
}

}  // namespace sparkd::core
