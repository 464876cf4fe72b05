#pragma once

#include <string>
#include <vector>

#include "core/experiments/compare.h"
#include "sparkd/v1/client.pb.h"

// Benchmark results as JSON and CSV. Programs rely on these fields and columns: add to them, and never rename one. Main
// thread only.
namespace sparkd::cli {

void print_json(const v1::Experiment& experiment, const v1::ExperimentStatus& status);
void print_json(const v1::Experiments& experiments);
void print_json_comparison(const std::vector<core::ComparedVariant>& variants);

std::string results_csv(const std::vector<core::ComparedVariant>& variants);
std::string comparison_csv(const std::vector<core::ComparedVariant>& variants);

}  // namespace sparkd::cli
