#include "core/control/loan.h"

#include "core/control/on_demand.h"
#include "tests/support/obedient_cluster.h"

namespace sparkd::test {
namespace {

using namespace core;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Loans : public ObedientCluster {
 protected:
  void lend(int replicas) {
    run("a", replicas);
    load_all();
    order(lend_deployment(cluster, "m", "o"));
  }
  // A recipe whose engine takes most of each node.
  static v1::DeployRequest divided(const std::string& mark, int nodes_each, int replicas) {
    v1::DeployRequest request = request_of("m", mark, fmt::format("replicas: {}", replicas), 0.8);
    v1::Setting& setting = *request.mutable_bundle()->mutable_options()->add_overrides();
    setting.set_key("tensor_parallel");
    setting.set_value(std::to_string(nodes_each));
    return request;
  }
  void use_two_full_nodes() {
    cluster.nodes.erase(std::prev(cluster.nodes.end()));
    for (auto& [id, view] : cluster.nodes) {
      view.report.mutable_health()->set_memory_total_bytes(uint64_t{120} << 30U);
      view.report.mutable_health()->set_memory_available_bytes(uint64_t{115} << 30U);
    }
  }
};

TEST_F(Loans, OnlyTheReplicasThatRanComeBack) {
  run("a", 3);
  load_all();
  order(stop_deployment(cluster, "m.replica-2"));
  order(lend_deployment(cluster, "m", "o"));
  EXPECT_THAT(replicas(), ElementsAre("a STOPPED", "a STOPPED", "a STOPPED"));
  for (const std::string& replica : lent_to(cluster, "o")) order(end_loan(cluster, controller, replica));
  load_all();
  EXPECT_THAT(replicas(), ElementsAre("a", "a STOPPED", "a"));
  EXPECT_EQ(status().restarts(), 0);
  EXPECT_THAT(lent_to(cluster, "o"), ElementsAre());
}

TEST_F(Loans, NoCommandButAStopEndsOne) {
  lend(2);
  for (const Result<Decision>& refused :
       {start_deployment(cluster, controller, "m"), restart_deployment(cluster, controller, "m.replica-2", false),
        roll_back_deployment(cluster, controller, "m", 1),
        run_deployment(cluster, controller, request_of("m", "b", ""))})
    EXPECT_THAT(error_of(refused), HasSubstr("m is away while o"));
  order(stop_deployment(cluster, "m"));
  EXPECT_THAT(lent_to(cluster, "o"), ElementsAre());
}

TEST_F(Loans, NoRequestLoadsAnotherModelOntoTheNodes) {
  use_two_full_nodes();
  order(run_deployment(cluster, controller, request_of("other", "a", "on_demand: true")));
  order(stop_deployment(cluster, "other"));
  order(run_deployment(cluster, controller, divided("a", 2, 1)));
  load_all();
  order(lend_deployment(cluster, "m", "o"));
  EXPECT_FALSE(may_wake(cluster, cluster.workloads.at("other")));
  order(end_loan(cluster, controller, "m"));
  EXPECT_TRUE(may_wake(cluster, cluster.workloads.at("other")));
}

TEST_F(Loans, AReturnThatFailsIsTriedAgain) {
  lend(1);
  broken.insert({"m", "a"});
  order(end_loan(cluster, controller, "m"));
  load();
  broken.clear();
  for (int second = 0; second < 10; ++second) {
    advance_timers(cluster, std::chrono::seconds(1));
    load();
  }
  EXPECT_THAT(replicas(), ElementsAre("a"));
}

TEST_F(Loans, AReturnWaitsForAnOfflineNode) {
  lend(1);
  NodeView& node = cluster.nodes.at(must(find_target(cluster, "m"))->nodes(0));
  node.online = false;
  const Result<Decision> refused = end_loan(cluster, controller, "m");
  ASSERT_FALSE(refused);
  order(end_loan_later(cluster, "m", refused.error(), v1::REBOOT));
  EXPECT_THAT(status().reason(), HasSubstr("to come back"));
  node.online = true;
  load_all();
  EXPECT_THAT(replicas(), ElementsAre("a"));
}

TEST_F(Loans, BetterSettingsThatFailToStartGiveWayToTheEarlierOnes) {
  for (const int count : {1, 2}) {
    lend(count);
    v1::DeployRequest request = request_of("m", "b", fmt::format("replicas: {}", count));
    request.set_rolls_back(true);
    broken.insert({"m", "b"});
    order(end_loan_with(cluster, controller, request));
    load_all();
    EXPECT_EQ(replicas(), Strings(count, "a"));
    EXPECT_THAT(lent_to(cluster, "o"), ElementsAre());
  }
}

TEST_F(Loans, FullNodesAreDividedAnewInBothDirections) {
  use_two_full_nodes();
  order(run_deployment(cluster, controller, divided("a", 2, 1)));
  load_all();
  order(run_deployment(cluster, controller, divided("b", 1, 2)));
  load_all();
  EXPECT_THAT(replicas(), ElementsAre("b", "b"));
  roll_back_to();
  EXPECT_THAT(replicas(), ElementsAre("a"));
  roll_back_to();
  EXPECT_THAT(replicas(), ElementsAre("b", "b"));
}

TEST_F(Loans, ExtraReplicasServeOnWhereThereIsRoom) {
  run("a", 2);
  load_all();
  slow_to_prepare = true;
  v1::DeployRequest request = divided("b", 2, 1);
  *request.mutable_bundle()->mutable_recipe() = request_of("m", "b", "").bundle().recipe();
  order(run_deployment(cluster, controller, request));
  EXPECT_THAT(replicas(), ElementsAre("b PREPARING", "a"));
}

TEST_F(Loans, ADivisionThatFailsIsTakenBackWithItsReplicas) {
  use_two_full_nodes();
  order(run_deployment(cluster, controller, divided("a", 1, 2)));
  load_all();
  v1::DeployRequest request = divided("b", 2, 1);
  request.set_rolls_back(true);
  broken.insert({"m", "b"});
  order(run_deployment(cluster, controller, request));
  load_all();
  EXPECT_THAT(replicas(), ElementsAre("a", "a"));
}

}  // namespace
}  // namespace sparkd::test
