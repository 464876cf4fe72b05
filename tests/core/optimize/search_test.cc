#include "core/optimize/search.h"

#include <cmath>
#include <random>

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "core/optimize/moves.h"
#include "core/text/text.h"

namespace sparkd::test {
namespace {

using namespace core;
using ::testing::ElementsAre;
using v1::Optimization;

constexpr double kLaunchSeconds = 600;

v1::Axis axis_of(uint32_t size, uint32_t present, bool ordered) {
  v1::Axis axis;
  for (uint32_t choice = 0; choice < size; ++choice) axis.add_choices()->set_label(std::to_string(choice));
  axis.set_present(present);
  axis.set_expected(present);
  axis.set_ordered(ordered);
  axis.mutable_up()->set_always(true);
  axis.mutable_down()->set_always(true);
  return axis;
}

Optimization search_over(const std::vector<v1::Axis>& axes) {
  Optimization optimization;
  optimization.mutable_axes()->Assign(axes.begin(), axes.end());
  return optimization;
}

// Runs the search to its end. `speed_of` gives 0 for settings that fail.
Optimization searched(Optimization optimization, double launches,
                      const std::function<double(const Choices&)>& speed_of) {
  while (auto trial = next_trial(optimization, (launches - optimization.trials_size()) * kLaunchSeconds)) {
    const double score = speed_of(choices_of(*trial));
    const double least = optimization.trials().empty() ? 0 : least_score(optimization, *trial);
    trial->set_score(score);
    trial->set_seconds(kLaunchSeconds);
    trial->set_state(score == 0 ? v1::Trial::FAILED : score < least ? v1::Trial::DROPPED : v1::Trial::PASSED);
    *optimization.add_trials() = *trial;
  }
  optimization.set_verdict(conclude(optimization));
  return optimization;
}

Choices outcome_of(const Optimization& it) {
  return it.verdict() == Optimization::BETTER ? Evidence(it).leader().choices : present_choices(it);
}

// An engine with a limit on sequences, a batch size, a number of drafted tokens and a back end: 6 x 4 x 4 x 3 settings.
// The seed decides the load, the model, and the settings that the owner has. The search is given no hint.
class SimulatedEngine {
 public:
  static constexpr std::array<uint32_t, 4> kSizes{6, 4, 4, 3};
  static constexpr int kGrid = 288;

  SimulatedEngine(unsigned seed, double noise) : chance_(seed), noise_(noise) {
    for (const uint32_t size : kSizes)
      *start.add_axes() = axis_of(size, static_cast<uint32_t>(between(0, size)), start.axes_size() < 3);
  }

  double speed(const Choices& at) const {
    const double batch = std::min(std::exp2(at[0]), clients_);
    const double preempting = batch > cache_ ? std::pow(cache_ / batch, 0.8) : 1;
    // Drafts pay for a small batch, and cost compute that a large one needs.
    const double drafted = (1 - std::pow(acceptance_, at[2] + 1)) / (1 - acceptance_);
    const double step = 1 + 0.12 * at[2] + 0.05 * batch * (1 + at[2]);
    const double prefill = 1 - 0.04 * std::pow(at[1] - best_chunk_, 2);
    return batch * preempting * drafted / step * prefill * backends_.at(at[3]);
  }
  double best_speed() const {
    double best = 0;
    for (uint32_t point = 0; point < kGrid; ++point)
      best = std::max(best, speed({point % 6, point / 6 % 4, point / 24 % 4, point / 96}));
    return best;
  }
  // A normal deviate by Box and Muller, since the library's differs between its versions.
  double noisy(double speed) {
    return speed * std::exp(noise_ * std::sqrt(-2 * std::log(between(0, 1))) * std::cos(between(0, 2 * M_PI)));
  }

  Optimization start;

 private:
  double between(double low, double high) {
    return low + (high - low) * (static_cast<double>(chance_()) + 0.5) / 4294967296.0;
  }

  std::mt19937 chance_;
  double noise_;
  double clients_ = std::exp2(std::floor(between(1, 6)));
  double cache_ = between(6, 40);
  double acceptance_ = between(0.3, 0.85);
  double best_chunk_ = between(0, 3);
  std::array<double, 3> backends_{between(0.8, 1), between(0.8, 1), between(0.8, 1)};
};

struct Noise {
  int percent;  // The standard deviation between launches.
  int least_near;
};
// docs/reference/figures.md has what these tests print.
class NoisyEngine : public ::testing::TestWithParam<Noise> {};

TEST_P(NoisyEngine, TheSearchComesNearTheBestOfTheGridWithAQuarterOfItsLaunches) {
  int near = 0;
  int most_launches = 0;
  double launches = 0;
  double shares = 0;
  double worst = 1;
  for (unsigned seed = 1; seed <= 100; ++seed) {
    SimulatedEngine engine(seed, GetParam().percent / 100.0);
    // The deployment's return is a launch too.
    const Optimization result = searched(engine.start, SimulatedEngine::kGrid / 4.0 - 1,
                                         [&](const Choices& it) { return engine.noisy(engine.speed(it)); });
    const double share = engine.speed(outcome_of(result)) / engine.best_speed();
    near += share >= 0.95 ? 1 : 0;
    shares += share;
    worst = std::min(worst, share);
    launches += result.trials_size() + 1;
    most_launches = std::max(most_launches, result.trials_size() + 1);
  }
  fmt::print("noise {}%: {} of 100 within 5%; mean {:.3f} of the best, worst {:.3f}; {:.0f} launches, at most {}\n",
             GetParam().percent, near, shares / 100, worst, launches / 100, most_launches);
  EXPECT_LE(most_launches, SimulatedEngine::kGrid / 4);
  EXPECT_GE(shares / 100, 0.97);
  EXPECT_GE(near, GetParam().least_near);
}

TEST_P(NoisyEngine, WhereNoSettingMattersAGainIsSeldomClaimed) {
  int claims = 0;
  for (unsigned seed = 1; seed <= 100; ++seed) {
    SimulatedEngine engine(seed, GetParam().percent / 100.0);
    const Optimization result = searched(engine.start, SimulatedEngine::kGrid / 4.0 - 1,
                                         [&](const Choices& /*it*/) { return engine.noisy(50); });
    claims += result.verdict() == Optimization::BETTER ? 1 : 0;
  }
  fmt::print("noise {}%: a gain is claimed in {} of 100 where there is none\n", GetParam().percent, claims);
  EXPECT_LE(claims, 5);
}

INSTANTIATE_TEST_SUITE_P(Search, NoisyEngine,
                         ::testing::Values(Noise{1, 100}, Noise{2, 95}, Noise{3, 90}, Noise{5, 80}));

std::vector<Choices> launches_of(const Optimization& optimization) {
  std::vector<Choices> all;
  for (const v1::Trial& it : optimization.trials()) all.push_back(choices_of(it));
  return all;
}

TEST(Search, AllThatTheLoadCallsForIsTriedAtOnceAndThenConfirmedInTurns) {
  Optimization start = search_over({axis_of(4, 0, true), axis_of(2, 0, false)});
  start.mutable_axes(0)->set_expected(3);
  start.mutable_axes(1)->set_expected(1);
  const Optimization result = searched(start, 6, [](const Choices& it) { return 10 + 10 * it[0] + 5 * it[1]; });
  const Choices present{0, 0};
  const Choices best{3, 1};
  EXPECT_THAT(launches_of(result), ElementsAre(present, best, best, present, present, best));
  EXPECT_EQ(result.verdict(), Optimization::BETTER);
  EXPECT_DOUBLE_EQ(Evidence(result).gain().value_or(Gain()).ratio, 4.5);
}

TEST(Search, AChangeThatFailsIsFoundAmongOthersAndNotMadeAgain) {
  Optimization start = search_over({axis_of(2, 0, false), axis_of(2, 0, false), axis_of(3, 0, true)});
  start.mutable_axes(0)->set_expected(1);
  start.mutable_axes(1)->set_expected(1);
  const Optimization result =
      searched(start, 50, [](const Choices& it) { return it[0] == 1 ? 0 : 10 + 5 * it[1] + 3 * it[2]; });
  EXPECT_THAT(outcome_of(result), ElementsAre(0, 1, 2));
  EXPECT_EQ(std::ranges::count(result.trials(), v1::Trial::FAILED, &v1::Trial::state), 2);
}

TEST(Search, AWinnerThatFailsItsConfirmationMakesWayForTheNext) {
  int launches = 0;
  const Optimization result = searched(search_over({axis_of(3, 0, false)}), 50, [&](const Choices& it) {
    return it[0] == 2 ? (++launches > 1 ? 0 : 30) : 10 + 10 * it[0];
  });
  EXPECT_THAT(outcome_of(result), ElementsAre(1));
}

TEST(Search, AStepThatNeedsASymptomWaitsForIt) {
  Optimization optimization = search_over({axis_of(3, 0, true)});
  optimization.mutable_axes(0)->mutable_up()->clear_always();
  optimization.mutable_axes(0)->mutable_up()->add_symptoms(v1::FULL_CACHE);
  optimization = searched(optimization, 50, [](const Choices& /*it*/) { return 10; });
  EXPECT_EQ(optimization.trials_size(), 1);
  EXPECT_EQ(optimization.verdict(), Optimization::NOTHING_BETTER);
  optimization.mutable_trials(0)->add_symptoms(v1::FULL_CACHE);
  EXPECT_THAT(open_moves(optimization, Evidence(optimization)), ElementsAre(ElementsAre(1)));
}

TEST(Search, NoBudgetIsOverrunAndNoGainIsClaimedWithoutFreshLaunches) {
  for (int budget = 1; budget <= 30; ++budget) {
    SimulatedEngine engine(budget, 0.02);
    const Optimization result =
        searched(engine.start, budget, [&](const Choices& it) { return engine.noisy(engine.speed(it)); });
    EXPECT_LE(result.trials_size(), budget);
    if (result.verdict() != Optimization::BETTER) continue;
    EXPECT_GE(Evidence(result).leader().confirmed.size(), kLeastPairs);
    EXPECT_GE(Evidence(result).present().confirmed.size(), kLeastPairs);
  }
  const auto rising = [](const Choices& it) { return 10 + 10 * it[0]; };
  EXPECT_EQ(searched(search_over({axis_of(2, 0, true)}), 4, rising).verdict(), Optimization::UNCONFIRMED);
  EXPECT_EQ(searched(search_over({axis_of(2, 0, true)}), 1, rising).verdict(), Optimization::UNCONFIRMED);
}

}  // namespace
}  // namespace sparkd::test
