#include "core/experiments/experiment.h"

#include "core/experiments/trials.h"
#include "core/experiments/tuning.h"
#include "core/model/names.h"
#include "core/optimize/search.h"

namespace sparkd::core {
namespace {

constexpr uint32_t kDefaultConfigTimeoutS = 300;

void keep_only_order(v1::Point& point) {
  const v1::Point::Order order = point.order();
  point.Clear();
  *point.mutable_order() = order;
}

v1::Tuning accept_tuning(const v1::Tuning& request) {
  v1::Tuning tuning;
  *tuning.mutable_bundle() = request.bundle();
  *tuning.mutable_asked_batch_sizes() = request.asked_batch_sizes();
  *tuning.mutable_nodes() = request.nodes();
  if (request.has_tuner()) *tuning.mutable_tuner() = request.tuner();
  tuning.set_config_timeout_s(request.config_timeout_s() > 0 ? request.config_timeout_s() : kDefaultConfigTimeoutS);
  tuning.set_skips_check(request.skips_check());
  return tuning;
}

// Counts the points, and estimates the time left from how long points and launches have taken so far.
void add_points(const v1::Experiment& experiment, v1::ExperimentStatus& status) {
  double measuring_s = 0;
  double start_s = 0;
  uint64_t measured = 0;
  int launches_left = 0;
  for (const v1::Variant& variant : experiment.variants()) {
    launches_left += variant.has_bundle() && !variant.has_setup() && !variant.points().empty() &&
                     variant.points(0).state() == v1::Point::PENDING;
    for (const v1::Point& point : variant.points()) {
      status.set_total(status.total() + 1);
      status.set_done(status.done() + (point.state() != v1::Point::PENDING ? 1 : 0));
      status.set_failed_points(status.failed_points() + (point.state() == v1::Point::FAILED ? 1 : 0));
      if (point.state() != v1::Point::MEASURED) continue;
      ++measured;
      measuring_s += std::max(0.0, static_cast<double>(point.ended_unix_ms() - point.began_unix_ms()) / 1000);
      start_s = point.observed().start_seconds();
    }
  }
  if (measured > 0)
    status.set_seconds_left(measuring_s / static_cast<double>(measured) *
                                static_cast<double>(status.total() - status.done()) +
                            start_s * launches_left);
}

void add_trials(const v1::Optimization& optimization, v1::ExperimentStatus& status) {
  const auto& trials = optimization.trials();
  status.set_done(trials.size() - (has_running_trial(optimization) ? 1 : 0));
  status.set_total(has_ended(status) ? status.done() : expected_trials(optimization));
  status.set_failed_points(std::ranges::count(trials, v1::Trial::FAILED, &v1::Trial::state));
  status.set_seconds_left(static_cast<double>(status.total() - status.done()) * trial_seconds(optimization) +
                          optimization.start_seconds());
}

void add_digests(const v1::Bundle& bundle, std::set<std::string>& digests) {
  for (const auto* blobs : {&bundle.mods(), &bundle.copies()}) {
    for (const v1::Blob& blob : *blobs) digests.insert(blob.digest());
  }
}

}  // namespace

std::string engine_of(const v1::Experiment& experiment) {
  return job_of(experiment, "engine");
}

std::string job_of(const v1::Experiment& experiment, const std::string& word) {
  return experiment.name() + "." + word;
}

bool is_made_by(const v1::Experiment& experiment, const std::string& workload) {
  const std::string prefix = job_of(experiment, "");
  if (!workload.starts_with(prefix)) return false;
  const std::string word = workload.substr(prefix.size());
  return word == "engine" || word == "tool" ||
         (word.starts_with("shard") && to_integer(word.substr(word.find('d') + 1)));
}

Result<v1::Experiment> accept_experiment(const v1::Experiment& request) {
  constexpr size_t kMaxExperimentName = 64;
  if (!request.name().empty())
    TRY(check_name(request.name(), request.has_optimization() ? "search" : kind_of(request)));
  if (request.name().size() > kMaxExperimentName)
    return bad_input(fmt::format("the name is longer than the limit of {} characters", kMaxExperimentName),
                     "give a shorter --name");
  v1::Experiment experiment;
  experiment.set_name(request.name());
  experiment.set_subject(request.subject());
  experiment.set_stops_at_knee(request.stops_at_knee());
  if (request.has_optimization()) {
    *experiment.mutable_optimization()->mutable_request() = request.optimization().request();
    return experiment;
  }
  if (request.has_tuning()) *experiment.mutable_tuning() = accept_tuning(request.tuning());
  int points = 0;
  for (const v1::Variant& variant : request.variants()) {
    v1::Variant& accepted = *experiment.add_variants() = variant;
    accepted.clear_setup();
    accepted.clear_notes();
    for (v1::Point& point : *accepted.mutable_points()) keep_only_order(point);
    points += variant.points_size();
    if (variant.points().empty())
      return bad_input("the variant has nothing to measure", "give it points", variant.label());
  }
  if (request.variants_size() > kMaxVariants || points > kMaxPoints)
    return bad_input(
        fmt::format("the sweep has {} and {}, and the limits are {} and {}",
                    count_of(request.variants_size(), "variant"), count_of(points, "point"), kMaxVariants, kMaxPoints),
        "split it into several");
  if (request.has_tuning() ? points > 0 && request.variants_size() != 2 : points == 0)
    return bad_input("a benchmark needs a variant, and a tuning two or none", "mend the request");
  return experiment;
}

void resume(v1::Experiment& experiment) {
  experiment.set_phase(v1::Experiment::QUEUED);
  experiment.clear_goal();
  experiment.clear_fault();
  experiment.clear_ended_unix_ms();
  if (experiment.has_optimization()) return reopen(experiment);
  for (v1::Variant& variant : *experiment.mutable_variants()) {
    for (v1::Point& point : *variant.mutable_points()) {
      if (point.state() != v1::Point::MEASURED) keep_only_order(point);
    }
  }
  if (!experiment.has_tuning()) return;
  for (v1::Tuning::Worker& worker : *experiment.mutable_tuning()->mutable_workers()) worker.clear_barren_shards();
}

v1::ExperimentStatus status_of(const v1::Experiment& experiment) {
  v1::ExperimentStatus status;
  status.set_name(experiment.name());
  status.set_kind(kind_of(experiment));
  status.set_phase(experiment.phase());
  status.set_subject(experiment.subject());
  status.set_created_unix_ms(experiment.created_unix_ms());
  status.set_ended_unix_ms(experiment.ended_unix_ms());
  if (experiment.has_fault()) *status.mutable_fault() = experiment.fault();
  if (experiment.has_optimization()) {
    add_trials(experiment.optimization(), status);
  } else if (experiment.has_tuning() && (experiment.tuning().digest().empty() || experiment.variants().empty())) {
    add_progress(experiment.tuning(), status);
  } else {
    add_points(experiment, status);
  }
  if (experiment.phase() != v1::Experiment::RUNNING) status.clear_seconds_left();
  return status;
}

v1::Experiment without_secrets(v1::Experiment experiment) {
  experiment.clear_engine();
  if (experiment.has_optimization()) experiment.mutable_optimization()->clear_bundle();
  for (v1::Variant& variant : *experiment.mutable_variants()) {
    variant.clear_bundle();
    variant.mutable_tool_options()->clear_env();
  }
  if (!experiment.has_tuning()) return experiment;
  experiment.mutable_tuning()->clear_bundle();
  experiment.mutable_tuning()->clear_configs();
  return experiment;
}

std::set<std::string> digests_of(const v1::Experiment& experiment) {
  std::set<std::string> digests{experiment.tuning().digest(), experiment.tuning().tuner().digest()};
  add_digests(experiment.tuning().bundle(), digests);
  add_digests(experiment.optimization().bundle(), digests);
  for (const v1::Blob& file : experiment.optimization().tuned()) digests.insert(file.digest());
  for (const v1::Variant& variant : experiment.variants()) {
    add_digests(variant.bundle(), digests);
    for (const v1::Blob& file : variant.tuned().files()) digests.insert(file.digest());
    for (const v1::Point& point : variant.points()) {
      digests.insert(point.output_digest());
      for (const v1::Blob& file : point.order().files()) digests.insert(file.digest());
    }
  }
  digests.erase("");
  return digests;
}

Result<int> find_variant(const v1::Experiment& experiment, const std::string& number) {
  const int64_t index = to_integer(number).value_or(0) - 1;
  if (index >= 0 && index < experiment.variants_size()) return static_cast<int>(index);
  return bad_input(fmt::format("{} has {}, and none is `{}`", experiment.name(),
                               count_of(experiment.variants_size(), "variant"), number),
                   fmt::format("`sparkd bench show {}` gives their numbers", experiment.name()));
}

}  // namespace sparkd::core
