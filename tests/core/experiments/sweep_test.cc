#include "core/experiments/sweep.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace std::chrono_literals;

TEST(Sweep, ValuesCombineAndJsonKeepsItsCommas) {
  EXPECT_THAT(must(core::combine_sweeps({"a=1, 2", R"(s={"m":"a,\"}","n":[1,2]})", "s=none"})),
              ElementsAre(ElementsAre("a=1", R"(s={"m":"a,\"}","n":[1,2]})"), ElementsAre("a=1", "s=none"),
                          ElementsAre("a=2", HasSubstr("[1,2]")), ElementsAre("a=2", "s=none")));
  EXPECT_THAT(error_of(core::combine_sweeps({"a=" + std::string(20, ',') + "1", "b=" + std::string(20, ',') + "1"})),
              HasSubstr("more than 200"));
}

// Each level has a rate and a headroom in GiB. One more is pending.
v1::Variant ladder(const std::vector<std::tuple<uint32_t, double, double>>& levels, uint32_t next) {
  v1::Variant variant;
  for (const auto& [concurrency, rate, headroom] : levels) {
    v1::Point& point = *variant.add_points();
    point.mutable_order()->set_concurrency(concurrency);
    point.set_state(v1::Point::MEASURED);
    point.mutable_observed()->set_least_headroom_bytes(static_cast<int64_t>(headroom * core::kGiB));
    point.add_rows()->set_generates(true);
    point.mutable_rows(0)->add_figures()->set_mean(rate);
  }
  variant.add_points()->mutable_order()->set_concurrency(next);
  return variant;
}

TEST(Sweep, ConcurrencyStopsBeforeTheFloorAndAtTheKnee) {
  const auto reason = [](const v1::Variant& it, bool knee) {
    return core::reason_to_skip(it, it.points_size() - 1, knee).value_or("none");
  };
  EXPECT_EQ(reason(ladder({{16, 300, 12}, {32, 541, 9}}, 64), true), "none");
  EXPECT_THAT(reason(ladder({{16, 300, 12}, {32, 541, 8}}, 64), false), HasSubstr("only 8.0 GiB was left"));
  EXPECT_THAT(reason(ladder({{1, 100, 9}, {2, 105, 9}}, 4), true), HasSubstr("+5%"));
  EXPECT_EQ(reason(ladder({{1, 100, 9}, {2, 105, 9}}, 4), false), "none");

  v1::Variant crashed = ladder({{8, 1, 50}}, 16);
  crashed.mutable_points(0)->set_ending(v1::CRASH);
  EXPECT_EQ(reason(crashed, false), "none");
  crashed.mutable_points(0)->set_ending(v1::UNCLEAN_REBOOT);
  EXPECT_EQ(reason(crashed, false), "memory ran short at concurrency 8");
  crashed.mutable_points(1)->mutable_order()->set_series("another depth");
  EXPECT_EQ(reason(crashed, false), "none");
}

}  // namespace
}  // namespace sparkd::test
