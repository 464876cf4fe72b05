#include "core/model/health_limits.h"

#include <gtest/gtest.h>

namespace sparkd::test {
namespace {

TEST(HealthLimits, ScaleWithTheHangTimeout) {
  const auto limits = [](uint32_t hang_timeout_s) {
    v1::Supervision supervision;
    supervision.set_hang_timeout_s(hang_timeout_s);
    const core::HealthLimits it(supervision);
    return std::vector<int64_t>{it.hang_timeout.count(), it.stall_timeout.count(), it.probe_interval.count()};
  };
  EXPECT_EQ(limits(0), (std::vector<int64_t>{300'000, 40'000, 10'000}));
  EXPECT_EQ(limits(600), (std::vector<int64_t>{600'000, 80'000, 10'000}));
  EXPECT_EQ(limits(90), (std::vector<int64_t>{90'000, 12'000, 3000}));
  EXPECT_EQ(limits(6), (std::vector<int64_t>{6000, 4000, 200}));
}

}  // namespace
}  // namespace sparkd::test
