#include "core/optimize/evidence.h"

#include <cmath>
#include <numeric>

#include <boost/math/distributions/students_t.hpp>

namespace sparkd::core {
namespace {

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(std::max<size_t>(values.size(), 1));
}

}  // namespace

Choices present_choices(const v1::Optimization& optimization) {
  Choices choices;
  for (const v1::Axis& axis : optimization.axes()) choices.push_back(axis.present());
  return choices;
}

std::vector<v1::Setting> settings_at(const v1::Optimization& optimization, const Choices& choices) {
  std::vector<v1::Setting> settings;
  for (int axis = 0; axis < optimization.axes_size(); ++axis) {
    const auto& own = optimization.axes(axis).choices(static_cast<int>(choices.at(axis))).settings();
    settings.insert(settings.end(), own.begin(), own.end());
  }
  return settings;
}

double Tried::mean() const {
  return mean_of(searched);
}

Evidence::Evidence(const v1::Optimization& optimization) : all_{{present_choices(optimization)}} {
  for (const v1::Trial& trial : optimization.trials()) {
    if (trial.state() == v1::Trial::RUNNING || trial.state() == v1::Trial::CUT) continue;
    const auto known = std::ranges::find(all_, choices_of(trial), &Tried::choices);
    Tried& tried = known != all_.end() ? *known : all_.emplace_back(Tried{choices_of(trial)});
    tried.last = &trial;
    tried.confirmations += trial.confirms() ? 1 : 0;
    if (trial.state() == v1::Trial::PASSED) {
      (trial.confirms() ? tried.confirmed : tried.searched).push_back(std::log(trial.score()));
    } else if (&tried != &all_.front()) {
      (trial.state() == v1::Trial::DROPPED ? tried.lost : tried.unsound) = true;
    }
  }
  for (const Tried& tried : all_) {
    std::vector<double> scores = tried.searched;
    scores.insert(scores.end(), tried.confirmed.begin(), tried.confirmed.end());
    for (const double mean = mean_of(scores); const double score : scores) squares_ += std::pow(score - mean, 2);
    degrees_of_freedom_ += std::max<size_t>(scores.size(), 1) - 1;
  }
}

double Evidence::doubt() const {
  constexpr double kUsual = 0.025;
  return std::sqrt((squares_ + 2 * kUsual * kUsual) / static_cast<double>(degrees_of_freedom_ + 2));
}

const Tried* Evidence::find(const Choices& choices) const {
  const auto found = std::ranges::find(all_, choices, &Tried::choices);
  return found != all_.end() ? &*found : nullptr;
}

const Tried& Evidence::leader() const {
  const Tried* best = &present();
  for (const Tried& it : all_) {
    if (it.is_usable() && it.mean() > best->mean() + std::log1p(kLeastGain)) best = &it;
  }
  return *best;
}

std::optional<Gain> Evidence::gain() const {
  constexpr double kConfidence = 0.99;
  const std::vector<double>& ours = leader().confirmed;
  const std::vector<double>& base = present().confirmed;
  if (&leader() == &present() || ours.empty() || base.empty()) return std::nullopt;
  const double difference = mean_of(ours) - mean_of(base);
  const double error = std::sqrt(squares_ / static_cast<double>(degrees_of_freedom_)) *
                       std::sqrt(1.0 / static_cast<double>(ours.size()) + 1.0 / static_cast<double>(base.size()));
  const boost::math::students_t distribution(static_cast<double>(degrees_of_freedom_));
  return Gain{std::exp(difference), std::exp(difference - boost::math::quantile(distribution, kConfidence) * error),
              std::min(ours.size(), base.size())};
}

}  // namespace sparkd::core
