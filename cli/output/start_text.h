#pragma once

#include <string>

#include "sparkd/v1/model.pb.h"

// The phases of a start, in words. Pure; any thread.
namespace sparkd::cli {

// Such as "imports 12 s, weights 3 min 10 s". Phases of under a hundredth of the whole are summed up as the rest.
std::string phases_text(const v1::PhaseTimes& times);
// Such as "weights, about 2 min left", for a group whose start is under way.
std::string present_phase_text(const v1::GroupStatus& group);

}  // namespace sparkd::cli
