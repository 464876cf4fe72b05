#include "platform/sampler.h"

#include <future>

#include <gtest/gtest.h>

namespace sparkd::test {
namespace {

using namespace std::chrono_literals;

TEST(Sampler, AReadingThatHangsIsMissingAndIsNotWaitedFor) {
  std::promise<void> thaw;
  std::promise<void> hang;
  {
    const platform::Sampler<int> sampler(1ms, 20ms,
                                         [hung = hang.get_future().share(), thawed = thaw.get_future().share()] {
                                           if (hung.wait_for(0s) == std::future_status::ready) thawed.wait();
                                           return 7;
                                         });
    while (sampler.latest() != 7) std::this_thread::yield();
    hang.set_value();
    while (sampler.latest()) std::this_thread::yield();
  }
  EXPECT_NO_THROW(thaw.set_value());  // Only reached if the destructor has left the thread behind.
}

}  // namespace
}  // namespace sparkd::test
