#pragma once

#include <optional>
#include <vector>

#include "sparkd/v1/experiments.pb.h"

// What an optimization's trials have shown so far. Pure; any thread.
namespace sparkd::core {

using Choices = std::vector<uint32_t>;  // By axis.

// A smaller gain is not worth a change of settings.
inline constexpr double kLeastGain = 0.03;

inline bool is_for_start(const v1::Optimization& optimization) {
  return optimization.request().objective() == v1::Optimization::START;
}
inline Choices choices_of(const v1::Trial& trial) {
  return {trial.choices().begin(), trial.choices().end()};
}
Choices present_choices(const v1::Optimization& optimization);
// The settings in which the choices differ from the present ones.
std::vector<v1::Setting> settings_at(const v1::Optimization& optimization, const Choices& choices);

// All trials with the same choices. Scores are kept as logarithms, so that differences are ratios.
struct Tried {
  Choices choices;
  std::vector<double> searched;
  std::vector<double> confirmed;
  bool lost = false;      // It was far behind, and cut short.
  bool unsound = false;   // It has failed, or the quality gate has rejected it.
  int confirmations = 0;  // With those that gave no score.
  const v1::Trial* last = nullptr;

  bool is_usable() const { return !lost && !unsound && !searched.empty(); }
  double mean() const;
};

// The gain over the present settings, in the launches that were made to confirm it.
struct Gain {
  double ratio = 1;
  double lowest = 0;  // Noise alone would make it seem to be above this once in a hundred times.
  size_t pairs = 0;
};

// It refers to the optimization, which must not change meanwhile.
class Evidence {
 public:
  explicit Evidence(const v1::Optimization& optimization);

  // The present settings come first, and the others in the order of their first trials.
  const std::vector<Tried>& all() const { return all_; }
  const Tried* find(const Choices& choices) const;
  const Tried& present() const { return all_.front(); }
  // The settings in the lead. To take it, later ones must be ahead by kLeastGain.
  const Tried& leader() const;
  // The standard deviation between launches with the same settings, for the search to go by. It leans towards a usual
  // figure while few have been repeated.
  double doubt() const;
  // Unset until both sides have been launched again.
  std::optional<Gain> gain() const;

 private:
  std::vector<Tried> all_;
  double squares_ = 0;  // Of the scores' distances from the mean of their settings.
  size_t degrees_of_freedom_ = 0;
};

}  // namespace sparkd::core
