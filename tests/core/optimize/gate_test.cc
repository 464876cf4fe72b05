#include "core/optimize/gate.h"

#include <gmock/gmock.h>

namespace sparkd::test {
namespace {

using ::testing::ElementsAre;
using ::testing::StartsWith;

v1::Variant served_with(const std::string& check, uint32_t failed, int64_t headroom_mib = 8000,
                        uint64_t context = 4096) {
  v1::Variant variant;
  variant.mutable_setup()->set_context_tokens(context);
  v1::Point& point = *variant.add_points();
  point.mutable_observed()->set_least_headroom_bytes(headroom_mib * 1024 * 1024);
  v1::QualityCheck& added = *point.mutable_load()->add_checks();
  added.set_name(check);
  added.set_total(12);
  added.set_failed(failed);
  return variant;
}

std::string objection_to(const v1::Variant& trial, const v1::Variant& present, bool may_shorten = false) {
  return core::find_objection(present, trial, may_shorten).value_or("");
}

TEST(QualityGate, ThePresentSettingsSetTheStandard) {
  EXPECT_THAT(objection_to(served_with("tool calls", 1), served_with("tool calls", 0)),
              StartsWith("tool calls: 1 of 12"));
  EXPECT_EQ(objection_to(served_with("recall", 8), served_with("recall", 6)), "");
  EXPECT_THAT(objection_to(served_with("recall", 9), served_with("recall", 6)), StartsWith("recall"));
  EXPECT_THAT(objection_to(served_with("errors", 7), served_with("errors", 6)), StartsWith("errors"));
}

TEST(QualityGate, MemoryMustStayClearOfTheFloorOrAsClearAsBefore) {
  const auto with_headroom = [](int64_t trial, int64_t present) {
    return objection_to(served_with("errors", 0, trial), served_with("errors", 0, present));
  };
  EXPECT_EQ(with_headroom(1100, 8000), "");
  EXPECT_THAT(with_headroom(900, 8000), StartsWith("memory"));
  EXPECT_EQ(with_headroom(600, 700), "");
  EXPECT_THAT(with_headroom(-1, 100), StartsWith("memory"));
}

TEST(QualityGate, AShorterContextMustHaveBeenAskedFor) {
  EXPECT_THAT(objection_to(served_with("errors", 0, 8000, 2048), served_with("errors", 0)), StartsWith("context"));
  EXPECT_EQ(objection_to(served_with("errors", 0, 8000, 2048), served_with("errors", 0), true), "");
}

TEST(Symptoms, AQueueBehindAFullCacheIsNoReasonToAdmitMore) {
  v1::Observed observed;
  observed.set_peak_waiting_requests(3);
  observed.set_acceptance_ratio(0.2);
  EXPECT_THAT(core::symptoms_in(observed), ElementsAre(v1::QUEUEING, v1::POOR_DRAFTS));
  observed.set_preemptions(1);
  observed.clear_acceptance_ratio();
  EXPECT_THAT(core::symptoms_in(observed), ElementsAre(v1::FULL_CACHE));
}

}  // namespace
}  // namespace sparkd::test
