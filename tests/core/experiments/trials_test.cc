#include "core/experiments/trials.h"

#include <gmock/gmock.h>

#include "core/optimize/search.h"

namespace sparkd::test {
namespace {

// An optimization whose present settings have been measured, and whose one change is under way.
v1::Experiment with_change_under_way(v1::Optimization::Objective objective = v1::Optimization::THROUGHPUT) {
  v1::Experiment experiment;
  v1::Optimization& optimization = *experiment.mutable_optimization();
  optimization.mutable_request()->set_objective(objective);
  v1::Axis& axis = *optimization.add_axes();
  axis.add_choices();
  axis.add_choices();
  for (const bool is_present : {true, false}) {
    core::add_trial(experiment, core::next_trial(optimization, 1e6).value_or(v1::Trial()), {}, 0);
    if (!is_present) continue;
    v1::Variant& variant = *experiment.mutable_variants(0);
    variant.mutable_setup()->set_own_start_seconds(100);
    variant.mutable_points(0)->set_state(v1::Point::MEASURED);
    variant.mutable_points(0)->mutable_load()->set_score(10);
    core::judge_trial(experiment, 1000, {});
  }
  experiment.mutable_engine();
  return experiment;
}

bool is_made_again(const core::Circumstances& circumstances, std::optional<v1::Ending> ending) {
  v1::Experiment experiment = with_change_under_way();
  if (ending) experiment.mutable_variants(1)->mutable_points(0)->set_ending(*ending);
  core::judge_trial(experiment, 2000, circumstances);
  core::reopen(experiment);
  return core::next_trial(experiment.optimization(), 1e6).has_value();
}

TEST(Trials, SettingsThatMayHaveFrozenANodeAreNeverLaunchedAgain) {
  EXPECT_TRUE(is_made_again({.out_of_time = true}, std::nullopt));
  EXPECT_TRUE(is_made_again({}, v1::REBOOT));
  EXPECT_FALSE(is_made_again({}, v1::CRASH));
  EXPECT_FALSE(is_made_again({.out_of_time = true}, v1::UNCLEAN_REBOOT));
  EXPECT_FALSE(is_made_again({.out_of_time = true, .offline_node = "spark-2"}, std::nullopt));
}

TEST(Trials, ASlowStartIsGivenUpOnlyWhereTheStartIsWhatCounts) {
  EXPECT_FALSE(core::has_lost_start(with_change_under_way(v1::Optimization::START).optimization(), 150));
  EXPECT_TRUE(core::has_lost_start(with_change_under_way(v1::Optimization::START).optimization(), 300));
  EXPECT_FALSE(core::has_lost_start(with_change_under_way().optimization(), 3000));
}

}  // namespace
}  // namespace sparkd::test
