#include "core/assets/ranges.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;
using namespace std::chrono_literals;

TEST(Ranges, AHugeFileIsAskedForInPieces) {
  constexpr uint64_t kHuge = 400'000'000'000;
  EXPECT_EQ(next_range(0, 100), "");
  EXPECT_EQ(next_range(7, 100), "bytes=7-");
  EXPECT_EQ(next_range(0, kHuge), "bytes=0-1073741823");
  EXPECT_EQ(next_range(kHuge - 2, kHuge), "bytes=399999999998-399999999999");
}

TEST(Ranges, GrowWithTheSpeedAndShrinkTowardsTheEnd) {
  EXPECT_EQ(range_size(0, 0ms, kGiB), kSmallestRange);
  EXPECT_EQ(range_size(kMiB, 1s, kGiB), 2 * kMiB);
  EXPECT_EQ(range_size(kMiB, 1ms, kGiB), kLargestRange);
  EXPECT_EQ(range_size(kLargestRange, 60s, kGiB), kSmallestRange);
  EXPECT_EQ(range_size(kLargestRange, 1ms, kMiB), kMiB);
}

}  // namespace
}  // namespace sparkd::test
