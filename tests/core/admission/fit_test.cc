#include "core/admission/fit.h"
#include "core/text/sizes.h"
#include "tests/support/cluster.h"
#include "tests/support/plans.h"

namespace sparkd::test {
namespace {

TEST(Admission, ARestartWaitsForItsEstimateOrForNineTenthsOfWhatSufficedBefore) {
  core::Cluster cluster = cluster_of(1);
  v1::Group group;
  group.add_nodes("spark-1");
  group.mutable_attempt()->set_follows("earlier");
  *group.mutable_attempt()->mutable_plan() = Request("command: vllm serve m --gpu-memory-utilization 0.8").plan();
  const auto waits = [&](uint64_t first_gib, uint64_t now_gib) {
    v1::Health& health = *cluster.nodes.at("spark-1").report.mutable_health();
    health.set_memory_total_bytes(100 * core::kGiB);
    health.set_memory_available_bytes(now_gib * core::kGiB);
    group.mutable_recovery()->clear_available_at_release();
    group.mutable_recovery()->add_available_at_release(first_gib * core::kGiB);
    return core::find_shortage(cluster, "demo", group).has_value();
  };
  EXPECT_TRUE(waits(85, 79));
  EXPECT_FALSE(waits(85, 81));
  EXPECT_TRUE(waits(70, 62));
  EXPECT_FALSE(waits(70, 64));
}

TEST(Admission, AFloorThatLeavesNoRoomForTheWeightsIsNamedAsTheCause) {
  core::Cluster cluster = cluster_of(1);
  v1::Health& health = *cluster.nodes.at("spark-1").report.mutable_health();
  health.set_memory_total_bytes(23 * core::kGiB);
  health.set_memory_available_bytes(22 * core::kGiB);
  v1::Group group;
  group.add_nodes("spark-1");
  v1::Plan plan;
  plan.add_ranks();
  plan.mutable_demand()->set_holds_weights(true);
  const auto remedy = [&](uint64_t floor_gib, uint64_t weights_gib) {
    plan.mutable_supervision()->set_memory_floor_bytes(floor_gib * core::kGiB);
    v1::ModelFacts model;
    model.set_weight_bytes(weights_gib * core::kGiB);
    return core::check_fit(cluster, "demo", group, plan, model).refusal.value_or(Error()).remedy;
  };
  EXPECT_TRUE(remedy(100, 2).starts_with("lower `memory_floor`"));
  EXPECT_TRUE(remedy(22, 2).starts_with("lower `memory_floor`"));
  EXPECT_TRUE(remedy(1, 40).starts_with("spread it over 3 nodes"));
  EXPECT_EQ(remedy(1, 2), "");
}

TEST(Admission, AReportTakesTheClientsSizeUntilANodeHasTheModel) {
  core::Cluster cluster = cluster_of(1);
  v1::Health& health = *cluster.nodes.at("spark-1").report.mutable_health();
  health.set_memory_total_bytes(100 * core::kGiB);
  health.set_memory_available_bytes(90 * core::kGiB);
  v1::Group group;
  group.add_nodes("spark-1");
  *group.mutable_attempt()->mutable_plan() = Request("command: vllm serve m --gpu-memory-utilization 0.5").plan();
  const v1::RoomReport unknown = core::report_room(cluster, "demo", group, {}, 0);
  EXPECT_FALSE(unknown.knows_weights());
  EXPECT_EQ(unknown.ranks(0).need_bytes(), 50 * core::kGiB);
  EXPECT_EQ(unknown.ranks(0).available_bytes(), 90 * core::kGiB);
  EXPECT_TRUE(core::report_room(cluster, "demo", group, {}, 200 * core::kGiB).has_refusal());
  v1::ModelFacts model;
  model.set_weight_bytes(10 * core::kGiB);
  EXPECT_FALSE(core::report_room(cluster, "demo", group, model, 200 * core::kGiB).has_refusal());
}

}  // namespace
}  // namespace sparkd::test
