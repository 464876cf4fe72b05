#include "daemon/control/on_loop.h"

#include <gtest/gtest.h>

namespace sparkd::test {
namespace {

using daemon::OnLoop;

TEST(OnLoop, WorkGetsTheObjectAndTheOtherReferencesInOrder) {
  platform::Loop loop;
  int first = 1;
  int second = 10;
  const OnLoop<int> reference(loop, first);
  reference.post([](int& it) { it = 2; });
  EXPECT_EQ(reference.call([](int& a, int& b, int c) { return b += a + c; }, OnLoop<int>(loop, second), 100), 112);
  EXPECT_EQ(second, 112);
}

void touch_from_another_thread() {
  platform::Loop loop;
  int value = 0;
  const OnLoop<int> reference(loop, value);
  reference.call([](int& it) { it = 1; });
  *reference = 2;
}

TEST(OnLoopDeathTest, AnotherThreadThatTouchesTheObjectEndsTheProgram) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(touch_from_another_thread(), "");
}

}  // namespace
}  // namespace sparkd::test
