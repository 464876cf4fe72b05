#include "core/report/history.h"

#include <gtest/gtest.h>

namespace sparkd::test {
namespace {

v1::ClusterStatus status_at(int64_t seconds, double tokens) {
  v1::ClusterStatus status;
  status.set_unix_ms(1000 * seconds);
  for (const char* name : {"a", "b"}) {
    v1::WorkloadStatus& workload = *status.add_workloads();
    workload.set_name(name);
    workload.mutable_traffic()->set_generation_tokens_per_second(tokens);
    v1::NodeStatus& node = *status.add_nodes();
    node.set_name(name);
    node.set_online(*name == 'a');
    node.mutable_health()->set_memory_total_bytes(100);
    node.mutable_health()->set_memory_available_bytes(70);
  }
  return status;
}

std::map<std::string, double> known_figures(const std::vector<core::HistorySample>& samples) {
  std::map<std::string, double> known;
  for (const core::HistorySample& sample : samples) {
    for (size_t at = 0; at < sample.figures.size(); ++at) {
      if (const auto& value = sample.figures.at(at)) known[sample.subject + " " + core::kFigureNames.at(at)] = *value;
    }
  }
  return known;
}

TEST(MinuteMeans, AverageWhatIsKnownAndSumItForTheCluster) {
  core::MinuteMeans means;
  EXPECT_TRUE(means.add(status_at(60, 10)).empty());
  EXPECT_TRUE(means.add(status_at(90, NAN)).empty());
  EXPECT_TRUE(means.add(status_at(119, 20)).empty());
  const std::vector<core::HistorySample> finished = means.add(status_at(120, 1));
  EXPECT_EQ(finished.at(0).unix_ms, 60'000);
  const std::map<std::string, double> expected{{"cluster generation_tokens_per_second", 30},
                                               {"cluster memory_used_bytes", 30},
                                               {"deployment/a generation_tokens_per_second", 15},
                                               {"deployment/b generation_tokens_per_second", 15},
                                               {"node/a memory_used_bytes", 30}};
  EXPECT_EQ(known_figures(finished), expected);
  EXPECT_EQ(known_figures(means.so_far()).at("cluster generation_tokens_per_second"), 2);
}

}  // namespace
}  // namespace sparkd::test
