#pragma once

#include <string>

#include "sparkd/v1/model.pb.h"

// Says where a start's time went, and what would shorten the next. Pure; any thread.
namespace sparkd::core {

v1::PhaseTimes::Entry slowest_phase(const v1::PhaseTimes& times);
// The workload must have a last start.
std::string advice_on_start(const v1::WorkloadStatus& workload);

// Such as "eager, since it reads each file whole".
std::string describe(const v1::LoaderChoice& loader);
// Says when the loader will be chosen, for a plan that cannot tell yet.
std::string describe(const v1::Loader& loader);

}  // namespace sparkd::core
