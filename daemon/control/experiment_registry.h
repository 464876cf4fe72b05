#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/store/store.h"

namespace sparkd::daemon {

// The stored experiments, kept in step with the store. It belongs to the controller's loop.
class Registry {
 public:
  static constexpr size_t kMostExperiments = 1000;

  explicit Registry(Store& store) : store_(store) {}
  Result<> load();

  const std::map<std::string, v1::Experiment>& all() const { return experiments_; }
  // The error for an unknown name suggests the nearest.
  Result<const v1::Experiment*> find(const std::string& name) const;
  // The one that runs, or else the one that has waited longest.
  const v1::Experiment* next() const;
  v1::ExperimentStatus status(const v1::Experiment& experiment) const;
  // Oldest first.
  std::vector<v1::ExperimentStatus> statuses() const;

  // These two take effect only if they can be stored.
  Result<> save(const v1::Experiment& experiment);
  Result<> remove(const std::string& name);

  std::string activity;  // Of the one that runs.

 private:
  Store& store_;
  std::map<std::string, v1::Experiment> experiments_;
};

}  // namespace sparkd::daemon
