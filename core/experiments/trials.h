#pragma once

#include <string>

#include "core/optimize/evidence.h"
#include "core/text/text.h"
#include "sparkd/v1/experiments.pb.h"

// An optimization's trials as the variants of an experiment: each has one point, whose job sends the load. All but
// add_trial() speak of the last trial. Pure; any thread.
namespace sparkd::core {

// Returns words such as "max_num_seqs=8 enforce_eager=false".
std::string describe_choices(const v1::Optimization& optimization, const Choices& choices);

inline bool has_running_trial(const v1::Optimization& optimization) {
  return !optimization.trials().empty() && optimization.trials().rbegin()->state() == v1::Trial::RUNNING;
}

void add_trial(v1::Experiment& experiment, const v1::Trial& trial, const v1::Bundle& bundle, int64_t unix_ms);
// Whether the trial, which has started, needs its job. A start that is known to be sound or too slow does not.
bool needs_load(const v1::Experiment& experiment);
// Returns the job's trial.json. `other_urls` are those of the further replicas.
std::string load_request(const v1::Experiment& experiment, const Strings& other_urls);
// Whether a start that has taken so long is given up, as too slow to win.
bool has_lost_start(const v1::Optimization& optimization, double seconds);

// What may have ended a trial from outside.
struct Circumstances {
  bool out_of_time = false;
  std::string offline_node;
};
// Gives the trial its state and its score, once its point has ended.
void judge_trial(v1::Experiment& experiment, int64_t unix_ms, const Circumstances& circumstances);

// Whether the trial was cut short through no fault of its settings, or is the first and has failed.
bool is_forgotten(const v1::Optimization& optimization);
// Readies an optimization that has ended to go on. Such a trial is then made again.
void reopen(v1::Experiment& experiment);

}  // namespace sparkd::core
