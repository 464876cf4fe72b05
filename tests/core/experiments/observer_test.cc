#include "core/experiments/observer.h"

#include "tests/support/cluster.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace std::chrono_literals;

TEST(RunObserver, EnergyCountsOnlyWhileTheEngineWorks) {
  core::Cluster cluster = cluster_of(2);
  v1::Group group;
  for (const auto& [id, view] : cluster.nodes) group.add_nodes(id);
  core::RunObserver observer;
  core::EngineReading reading;
  for (const double tokens : {0, 0, 0, 50, 100, 100}) {
    reading.agent_ms += 1000;
    reading.measures.values[core::Measure::kGenerationTokens] = tokens;
    for (auto& [id, view] : cluster.nodes) {
      v1::Health& health = *view.report.mutable_health();
      health.mutable_nvml()->clear_gpus();
      health.mutable_nvml()->add_gpus()->set_energy_joules(static_cast<double>(reading.agent_ms) / 10);
      health.mutable_guard()->set_warnings(tokens > 0 ? 4 : 3);
    }
    observer.see(cluster, group, &reading, 1ms * reading.agent_ms);
  }
  EXPECT_EQ(core::joules_per_token(observer.observed()), 4);
  EXPECT_EQ(observer.observed().guard_warnings(), 2);
  EXPECT_FALSE(observer.observed().has_peak_memory_bytes());
}

}  // namespace
}  // namespace sparkd::test
