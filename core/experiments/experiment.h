#pragma once

#include <set>
#include <string>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/experiments.pb.h"

// Validation, naming and status of experiments, which are benchmarks, tunings and optimizations. Pure; any thread.
namespace sparkd::core {

inline constexpr int kMaxVariants = 200;
inline constexpr int kMaxPoints = 1000;  // The limit over all variants.

inline bool has_ended(const v1::Experiment& experiment) {
  return experiment.phase() > v1::Experiment::RUNNING;
}
inline bool has_ended(const v1::ExperimentStatus& status) {
  return status.phase() != v1::Experiment::QUEUED && status.phase() != v1::Experiment::RUNNING;
}
inline bool is_measured(const v1::Variant& variant) {
  return std::ranges::count(variant.points(), v1::Point::MEASURED, &v1::Point::state) > 0;
}
inline const char* kind_of(const v1::Experiment& experiment) {
  return experiment.has_tuning() ? "tune" : experiment.has_optimization() ? "optimize" : "bench";
}
inline std::string resume_command(const v1::Experiment& experiment) {
  return fmt::format("`sparkd {} resume {}`", kind_of(experiment), experiment.name());
}
inline constexpr std::array kExperimentPhases{v1::Experiment::QUEUED, v1::Experiment::RUNNING,
                                              v1::Experiment::SUCCEEDED, v1::Experiment::FAILED,
                                              v1::Experiment::STOPPED};
inline std::string name_of(v1::Experiment::Phase phase) {
  return lower(v1::Experiment::Phase_Name(phase));
}

// An experiment names each workload that it makes NAME.WORD.
std::string engine_of(const v1::Experiment& experiment);
std::string job_of(const v1::Experiment& experiment, const std::string& word);
bool is_made_by(const v1::Experiment& experiment, const std::string& workload);

// Copies from a request only what a client may choose, and refuses one that is beyond the limits.
Result<v1::Experiment> accept_experiment(const v1::Experiment& request);
// Queues the experiment again, with every point that has not been measured.
void resume(v1::Experiment& experiment);

v1::ExperimentStatus status_of(const v1::Experiment& experiment);
// Returns the experiment as a client may see it.
v1::Experiment without_secrets(v1::Experiment experiment);
std::set<std::string> digests_of(const v1::Experiment& experiment);

// Returns the index of the variant that a user names by its number, counted from 1.
Result<int> find_variant(const v1::Experiment& experiment, const std::string& number);

}  // namespace sparkd::core
