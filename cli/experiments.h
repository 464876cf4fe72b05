#pragma once

#include <string>
#include <vector>

#include "cli/connection/client.h"
#include "cli/verb.h"
#include "core/experiments/compare.h"

// What `bench` and `tune` share.
namespace sparkd::cli {

// The parameters that say how to print a result.
std::vector<Parameter> result_parameters();

// Shows its progress until it has ended. Ctrl-C detaches.
Result<v1::Experiment> await_experiment(const Client& client, const std::string& name);
// That and then its results, unless --detach is given. It fails if any part of it has.
Result<> see_experiment_through(const Client& client, const std::string& name, const Arguments& arguments);
Result<> print_results(const Client& client, const v1::Experiment& experiment, const Arguments& arguments);

std::vector<core::Entrant> entrants_of(const v1::Experiment& experiment);
// "40 of 96, about 12 min left"
std::string progress_text(const v1::ExperimentStatus& status);

}  // namespace sparkd::cli
