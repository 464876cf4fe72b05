#include "daemon/store/store.h"
#include "tests/support/folders.h"

namespace sparkd::test {
namespace {

TEST(Samples, AreAveragedByStepAndKeptForAWeekWhateverTheClockDoes) {
  constexpr int64_t kWeek = int64_t{7} * 24 * 60;
  const TempFolder folder;
  daemon::Store store = must(daemon::Store::open(folder.path()));
  const auto set = [&](int64_t minute, double value) {
    core::HistorySample sample{minute * core::kSampleStepMs, "node/a"};
    sample.figures.back() = value;
    must(store.set_samples(std::vector{sample, core::HistorySample{sample.unix_ms, "node/b"}}));
  };
  const auto values = [&](int64_t minutes_a_step) {
    std::vector<double> found;
    for (const core::HistorySample& it : must(store.samples("node/a", 0, minutes_a_step * core::kSampleStepMs))) {
      EXPECT_FALSE(it.figures.front());
      found.push_back(it.figures.back().value_or(-1));
    }
    return found;
  };
  for (const int minute : {0, 1, 2, 3}) set(minute, minute);
  set(3, 5);
  EXPECT_THAT(values(2), ElementsAre(0.5, 3.5));
  set(kWeek, 6);
  EXPECT_THAT(values(1), ElementsAre(0, 1, 2, 5, 6));
  set(kWeek + 1, 7);
  EXPECT_THAT(values(1), ElementsAre(1, 2, 5, 6, 7));
  set(1000 * kWeek, 8);
  EXPECT_THAT(values(1), ElementsAre(2, 5, 6, 7, 8));
}

}  // namespace
}  // namespace sparkd::test
