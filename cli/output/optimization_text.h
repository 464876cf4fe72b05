#pragma once

#include <string>

#include "sparkd/v1/experiments.pb.h"

// An optimization's plan and its result, as text. Pure; any thread.
namespace sparkd::cli {

// Says what will be sent and tried, how long that takes, and what becomes of the deployment meanwhile.
std::string optimization_plan_text(const v1::Optimization& optimization);
std::string optimization_result_text(const v1::Experiment& experiment);

// The `sparkd set` command for the settings in the lead.
std::string set_command(const v1::Optimization& optimization);

}  // namespace sparkd::cli
