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

}  // namespace
}  // namespace sparkd::test
