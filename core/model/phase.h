#pragma once

#include <array>

#include "core/text/text.h"
#include "sparkd/v1/model.pb.h"

// The phases of deployments and jobs, and the names that users see. Pure; any thread.
namespace sparkd::core {

inline constexpr std::array kDeploymentPhases{v1::Phase::PREPARING,  v1::Phase::STARTING, v1::Phase::READY,
                                              v1::Phase::RESTARTING, v1::Phase::FAILED,   v1::Phase::STOPPING,
                                              v1::Phase::STOPPED,    v1::Phase::REMOVING, v1::Phase::ORPHANED};
inline constexpr std::array kJobPhases{v1::Phase::PREPARING,  v1::Phase::RUNNING,   v1::Phase::STOPPING,
                                       v1::Phase::COLLECTING, v1::Phase::SUCCEEDED, v1::Phase::FAILED,
                                       v1::Phase::STOPPED,    v1::Phase::REMOVING};

inline std::string name_of(v1::Phase phase) {
  return phase == v1::Phase::NO_PHASE ? "" : lower(v1::Phase_Name(phase));
}

}  // namespace sparkd::core
