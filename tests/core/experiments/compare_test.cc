#include "core/experiments/compare.h"

#include <random>

#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using core::Verdict;

TEST(Summary, ALargeButNoisyGapIsUndecided) {
  const auto sentence = [](const std::vector<double>& other) {
    return core::summarize_comparisons({{.differences = {std::nullopt, core::compare_means({5, 10, 15}, other, true)}}},
                                       1);
  };
  EXPECT_THAT(sentence({5, 30, 55}), ::testing::StartsWith("Undecided. A figure differs 3.0-fold"));
  EXPECT_THAT(sentence({5, 11, 15}), ::testing::StartsWith("No difference"));
}

TEST(Compare, TheIntervalIsWelchs) {
  const core::Difference difference = core::compare_means({9, 10, 11}, {12, 13, 14}, true);
  EXPECT_DOUBLE_EQ(*difference.ratio, 1.3);
  // Each mean has a standard error of 10% / root 3, and t is 2.776 at four degrees of freedom.
  EXPECT_NEAR(*core::compare_means({9, 10, 11}, {36, 40, 44}, true).margin, 4 * 0.2267, 1e-3);
  EXPECT_EQ(difference.verdict, Verdict::kBetter);
  EXPECT_EQ(core::compare_means({9, 10, 11}, {12, 13, 14}, false).verdict, Verdict::kWorse);
  EXPECT_EQ(core::compare_means({9, 10, 11}, {11, 12, 13}, true).verdict, Verdict::kWithinNoise);
  EXPECT_EQ(core::compare_means({10}, {50, 51}, true).verdict, Verdict::kTooFewRuns);
}

TEST(Compare, IdenticalSamplesNeverDifferAndShiftedOnesDo) {
  for_all([] {
    std::vector<double> samples(*rc::gen::inRange<size_t>(3, 10));
    for (double& sample : samples) sample = 100 + *rc::gen::inRange(0, 50) / 10.0;
    std::vector<double> other(samples.rbegin(), samples.rend());
    RC_ASSERT(core::compare_means(samples, other, true).verdict == Verdict::kWithinNoise);
    for (double& sample : other) sample += 10;
    RC_ASSERT(core::compare_means(samples, other, true).verdict == Verdict::kBetter);
  });
}

TEST(Compare, NoiseIsCalledADifferenceAtMostOnceInTwenty) {
  std::mt19937_64 random(first_seed());
  std::normal_distribution noise(40.0, 1.4);
  const auto three = [&] { return std::vector{noise(random), noise(random), noise(random)}; };
  int alarms = 0;
  for (int trial = 0; trial < 4000; ++trial)
    alarms += core::compare_means(three(), three(), true).verdict != Verdict::kWithinNoise ? 1 : 0;
  EXPECT_THAT(alarms, AllOf(::testing::Gt(80), ::testing::Lt(200)));
}

TEST(Compare, CountsAreJudgedAsByFishersTest) {
  const auto found = [](size_t hits, size_t count) {
    std::vector<double> samples(hits, 1);
    samples.resize(count);
    return samples;
  };
  EXPECT_EQ(core::compare_counts(found(10, 10), found(5, 10)).verdict, Verdict::kWorse);        // p = 0.033
  EXPECT_EQ(core::compare_counts(found(10, 10), found(6, 10)).verdict, Verdict::kWithinNoise);  // p = 0.087
  EXPECT_EQ(core::compare_counts(found(0, 4), found(4, 4)).verdict, Verdict::kBetter);          // p = 0.029
  EXPECT_EQ(core::compare_counts(found(0, 3), found(3, 3)).verdict, Verdict::kTooFewRuns);
}

}  // namespace
}  // namespace sparkd::test
