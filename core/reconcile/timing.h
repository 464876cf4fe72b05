#pragma once

#include <vector>

#include "sparkd/v1/model.pb.h"

// How long a start takes. Pure; any thread.
namespace sparkd::core {

// Notes the time for each stage that an attempt has newly reached, and for a new incident.
void stamp_stages(v1::Workload& workload, int64_t unix_ms);

// The seconds spent `preparing` and `starting`, as far as the attempt has come. None once it is told to stop.
std::vector<v1::Amount> startup_times(const v1::Attempt& attempt, int64_t unix_ms);

}  // namespace sparkd::core
