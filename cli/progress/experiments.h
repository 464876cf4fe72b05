#pragma once

#include <string>
#include <vector>

#include "cli/connection/client.h"
#include "cli/parser/options.h"
#include "core/experiments/compare.h"

// Follows an experiment, and prints its results. Main thread only.
namespace sparkd::cli {

// The options that say how to print a result.
struct ResultOptions : JsonOptions {
  Flag csv = flag("--csv", "Print CSV, with a line for each figure");
};

// Shows an experiment's progress until it has ended. Ctrl-C detaches.
Result<v1::Experiment> await_experiment(const Client& client, const std::string& name);
// Waits like await_experiment() and prints the results, unless `detach` is set. Fails if any part has failed.
Result<> follow_experiment(const Client& client, const std::string& name, const ResultOptions& options, bool detach);
Result<> print_results(const Client& client, const v1::Experiment& experiment, const ResultOptions& options);

std::vector<core::ComparedVariant> compared_variants(const v1::Experiment& experiment);
// Returns text such as "40 of 96, about 12 min left".
std::string progress_text(const v1::ExperimentStatus& status);

}  // namespace sparkd::cli
