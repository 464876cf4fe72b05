#pragma once

#include <map>
#include <string>
#include <vector>

#include "daemon/store/store.h"

namespace sparkd::daemon {

// The benchmarks, tunings and optimizations, kept in step with the store. The controller's loop owns the registry.
class ExperimentRegistry {
 public:
  static constexpr size_t kMaxExperiments = 1000;

  explicit ExperimentRegistry(Store& store) : store_(store) {}
  Result<> load();

  const std::map<std::string, v1::Experiment>& all() const { return experiments_; }
  // The error for an unknown name suggests the nearest.
  Result<const v1::Experiment*> find(const std::string& name) const;
  // Returns the running experiment, or else the one that has waited longest, or null.
  const v1::Experiment* next() const;
  bool is_idle() const { return next() == nullptr; }
  v1::ExperimentStatus status(const v1::Experiment& experiment) const;
  // Returns every experiment's status, oldest first.
  std::vector<v1::ExperimentStatus> statuses() const;

  // A save or a removal takes effect only if it can be stored.
  Result<> save(const v1::Experiment& experiment);
  Result<> remove(const std::string& name);

  std::string activity;  // What the running experiment is doing, in words for the user.

 private:
  Store& store_;
  std::map<std::string, v1::Experiment> experiments_;
};

}  // namespace sparkd::daemon
