#include "core/guard/rule.h"

#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;
using namespace std::chrono_literals;

class MemoryGuard : public ::testing::Test {
 protected:
  GuardDecision at(uint64_t mebibytes, MemoryReading reading = {}) {
    reading.time = now_ += 300ms;
    reading.available = mebibytes * kMiB;
    reading.floor = kGiB;
    return rule_.judge(reading);
  }

 private:
  GuardRule rule_;
  std::chrono::milliseconds now_{};
};

TEST_F(MemoryGuard, WarnsBeforeItKillsAndKillsAgainOnlyIfMemoryStillFalls) {
  EXPECT_FALSE(at(1600).warn);
  const GuardDecision near = at(1500);
  EXPECT_TRUE(near.warn && !near.kill);
  EXPECT_TRUE(at(1000).kill);
  EXPECT_FALSE(at(800, {.victim_alive = true}).kill);
  EXPECT_FALSE(at(950).kill);
  EXPECT_FALSE(at(900).kill);
  EXPECT_TRUE(at(800).kill);
}

TEST_F(MemoryGuard, LooksMoreOftenNearTheFloor) {
  EXPECT_EQ(at(9000).next_reading, 100ms);
  EXPECT_EQ(at(1050).next_reading, 5ms);
}

TEST_F(MemoryGuard, KillsAheadOfASteadyFallThatWouldReachTheFloorWithinASecond) {
  uint64_t available = 9000;
  GuardDecision order;
  while (!order.kill) order = at(available -= 900);
  EXPECT_EQ(order.alarm, Alarm::kFalling);
  EXPECT_EQ(available, 2700U);
}

TEST_F(MemoryGuard, LeavesAFastFallThatEndsWellAboveTheFloorAlone) {
  for (uint64_t available = 60'000; available >= 4000; available -= 2000) EXPECT_FALSE(at(available).kill) << available;
  EXPECT_FALSE(at(4000).kill);
}

TEST_F(MemoryGuard, LeavesASlowFallOrOneStepDownAlone) {
  for (int reading = 0; reading < 10; ++reading) at(20'000);
  for (uint64_t available = 1900; available > 1200; available -= 30) EXPECT_FALSE(at(available).kill) << available;
}

TEST_F(MemoryGuard, KillsForADriverErrorOnlyWhileMemoryFallsNearTheFloor) {
  at(20'000);
  EXPECT_FALSE(at(10'000, {.driver_error = true}).kill);
  EXPECT_FALSE(at(2560).kill);
  EXPECT_FALSE(at(2560, {.driver_error = true}).kill);
  const GuardDecision falling = at(2400);
  EXPECT_TRUE(falling.kill && falling.alarm == Alarm::kDriver);
}

TEST_F(MemoryGuard, KillsForAStallNearTheFloor) {
  EXPECT_FALSE(at(20'000, {.thrashing = true}).kill);
  EXPECT_TRUE(at(2900, {.thrashing = true}).kill);
}

TEST(GuardRule, NeverKillsWhileMemoryStandsStillAboveTheUsualFloor) {
  for_all([] {
    GuardRule rule;
    const auto level = *rc::gen::resize(100, rc::gen::inRange<uint64_t>(560, 4000)) * kMiB;
    for (auto now = 0ms; now < 20s; now += 50ms) {
      const uint64_t available = now < 2s ? 60 * kGiB : level + (*rc::gen::inRange<uint64_t>(0, 16) * kMiB);
      RC_ASSERT(!rule.judge({now, available, kDefaultFloor, false, *rc::gen::arbitrary<bool>()}).kill);
    }
  });
}

TEST_F(MemoryGuard, BlamesNoRankForWhatWasShortBefore) {
  EXPECT_FALSE(at(500).kill);
  EXPECT_FALSE(at(490).kill);
  EXPECT_TRUE(at(300).kill);
}

TEST(GuardFloor, ARecipeCannotLowerWhatTheOwnerSet) {
  EXPECT_EQ(floor_for({}, {}), 512 * kMiB);
  EXPECT_EQ(floor_for({}, 0), 0U);
  EXPECT_EQ(floor_for(2 * kGiB, kGiB), 2 * kGiB);
  v1::GuardSample guard;
  guard.set_floor_bytes(2 * kGiB);
  v1::Supervision recipe;
  EXPECT_EQ(floor_on(guard, recipe), 2 * kGiB);
  recipe.set_memory_floor_bytes(0);
  EXPECT_EQ(floor_on(guard, recipe), 0U);
  guard.set_floor_is_set(true);
  EXPECT_EQ(floor_on(guard, recipe), 2 * kGiB);
  EXPECT_EQ(must(parse_floor("6 GB")), 6 * kGiB);
  EXPECT_THAT(error_of(parse_floor("6")), HasSubstr("6GB"));
}

}  // namespace
}  // namespace sparkd::test
