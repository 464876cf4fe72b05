#include "daemon/control/experiment_registry.h"

#include "core/experiments/experiment.h"

namespace sparkd::daemon {

Result<> ExperimentRegistry::load() {
  for (v1::Experiment& experiment : TRY(store_.experiments())) experiments_[experiment.name()].Swap(&experiment);
  return {};
}

Result<const v1::Experiment*> ExperimentRegistry::find(const std::string& name) const {
  if (experiments_.contains(name)) return &experiments_.at(name);
  core::Strings names;
  for (const auto& [known, experiment] : experiments_) names.push_back(known);
  return bad_input(
      fmt::format("there is no benchmark, tuning or optimization `{}`{}", name, core::did_you_mean(name, names)),
      "`sparkd bench list` shows them");
}

const v1::Experiment* ExperimentRegistry::next() const {
  const auto turn = [](const v1::Experiment& it) {
    return std::pair(it.phase() != v1::Experiment::RUNNING, it.number());
  };
  const v1::Experiment* first = nullptr;
  for (const auto& [name, experiment] : experiments_) {
    if (!core::has_ended(experiment) && (first == nullptr || turn(experiment) < turn(*first))) first = &experiment;
  }
  return first;
}

v1::ExperimentStatus ExperimentRegistry::status(const v1::Experiment& experiment) const {
  v1::ExperimentStatus status = core::status_of(experiment);
  if (experiment.phase() == v1::Experiment::RUNNING) status.set_activity(activity);
  if (experiment.phase() == v1::Experiment::QUEUED && next() != &experiment)
    status.set_activity("waiting for " + next()->name());
  return status;
}

std::vector<v1::ExperimentStatus> ExperimentRegistry::statuses() const {
  std::vector<v1::ExperimentStatus> all;
  all.reserve(experiments_.size());
  for (const auto& [name, experiment] : experiments_) all.push_back(status(experiment));
  std::ranges::sort(all, {}, [&](const v1::ExperimentStatus& it) { return experiments_.at(it.name()).number(); });
  return all;
}

Result<> ExperimentRegistry::save(const v1::Experiment& experiment) {
  TRY(store_.set_experiment(experiment));
  experiments_[experiment.name()] = experiment;
  return {};
}

Result<> ExperimentRegistry::remove(const std::string& name) {
  TRY(store_.remove_experiment(name));
  experiments_.erase(name);
  return {};
}

}  // namespace sparkd::daemon
