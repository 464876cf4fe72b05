#pragma once

#include "daemon/control/controller.h"

// The verbs of benchmarks and tunings. Not for the loop's thread.
namespace sparkd::daemon {

// Refuses what cannot work before anything is launched. A tuning that is asked for again is resumed.
Result<v1::ExperimentStatus> submit_experiment(Controller& controller, const v1::Experiment& request);
Result<v1::Experiment> get_experiment(Controller& controller, const std::string& name);
Result<v1::Experiments> list_experiments(Controller& controller, const std::string& name);
Result<> steer_experiment(Controller& controller, const v1::SteerRequest& request);

}  // namespace sparkd::daemon
