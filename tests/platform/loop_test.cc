#include "platform/loop.h"

#include <gtest/gtest.h>

namespace sparkd::test {
namespace {

TEST(Loop, RunsACallOnItsOwnThread) {
  platform::Loop loop;
  EXPECT_EQ(loop.call([&] { return loop.assert_current(), 7; }), 7);
}

void touch_from_outside() {
  const platform::Loop loop;
  loop.assert_current();
}

void wait_for_itself() {
  platform::Loop loop;
  loop.call([&] { loop.call([] {}); });
}

TEST(LoopDeathTest, EndsTheProgramWhenTheWrongThreadUsesIt) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(touch_from_outside(), "touched state that belongs to a loop");
  EXPECT_DEATH(wait_for_itself(), "waited for itself");
}

}  // namespace
}  // namespace sparkd::test
