#include "core/control/rollout.h"

#include "core/reconcile/reconcile.h"
#include "core/reconcile/serving.h"
#include "core/reconcile/status.h"
#include "core/reconcile/timers.h"
#include "core/text/sizes.h"
#include "tests/support/obedient_cluster.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Rollouts : public ObedientCluster {};

TEST_F(Rollouts, AnUpdateThatMayHaveFrozenItsNodeIsTakenBackOnceTheNodeIsOnline) {
  run("a", 1);
  load();
  run("b", 1);
  NodeView& node = cluster.nodes.at(must(find_target(cluster, "m"))->nodes(0));
  node.online = false;
  crash("m", v1::UNCLEAN_REBOOT);
  EXPECT_THAT(replicas(), ElementsAre("b FAILED"));
  EXPECT_THAT(status().reason(), HasSubstr("revision 1 returns"));
  node.online = true;
  load_all();
  EXPECT_THAT(replicas(), ElementsAre("a"));
  crash("m", v1::UNCLEAN_REBOOT);
  EXPECT_THAT(status().reason(), HasSubstr("to protect the machine"));
}

TEST_F(Rollouts, AnUnaskedRollbackOpensNoPortAndObeysMaxRestarts) {
  order(run_deployment(cluster, controller, request_of("m", "a", "expose: lan")));
  load();
  order(run_deployment(cluster, controller, request_of("m", "b", "")));
  crash("m", v1::UNCLEAN_REBOOT);
  load_all();
  EXPECT_THAT(replicas(), ElementsAre("a"));
  EXPECT_EQ(status().serving().expose(), v1::Serving::USUAL);

  order(run_deployment(cluster, controller, request_of("m", "c", "max_restarts: 0")));
  crash("m", v1::UNCLEAN_REBOOT);
  load_all();
  EXPECT_THAT(replicas(), ElementsAre("c FAILED"));
}

TEST_F(Rollouts, ASelftestEvictsNothing) {
  for (const char* name : {"m", "n", "o"})
    order(run_deployment(cluster, controller, request_of(name, "a", "on_demand: true")));
  load();
  v1::DeployRequest request = request_of("test", "a", "");
  EXPECT_EQ(must(run_deployment(cluster, controller, request)).changes.size(), 2U);
  request.mutable_bundle()->mutable_options()->set_selftest(true);
  EXPECT_EQ(must(run_deployment(cluster, controller, request)).changes.size(), 1U);
}

TEST_F(Rollouts, NewReplicasStartTogetherAndServingOnesTakeTurns) {
  run("a", 3);
  EXPECT_THAT(replicas(), ElementsAre("a STARTING", "a STARTING", "a STARTING"));
  load();
  run("b", 3);
  EXPECT_THAT(replicas(), ElementsAre("b STARTING", "a", "a"));
  EXPECT_EQ(status().reason_code(), v1::WorkloadStatus::ROLLING_OUT);
  load();
  EXPECT_THAT(replicas(), ElementsAre("b", "b STARTING", "a"));
  load_all();
  EXPECT_THAT(replicas(), ElementsAre("b", "b", "b"));
  EXPECT_EQ(status().reason(), "");
  EXPECT_FALSE(cluster.workloads.at("m").rollout().has_request());
}

TEST_F(Rollouts, SurplusReplicasGoLast) {
  run("a", 3);
  load();
  run("b", 1);
  EXPECT_THAT(replicas(), ElementsAre("b STARTING", "a", "a"));
  load();
  EXPECT_THAT(replicas(), ElementsAre("b"));
  EXPECT_EQ(cluster.workloads.size(), 1U);
}

TEST_F(Rollouts, ARollbackAfterAFailureAtAnyReplicaLeavesAllOnTheLastGoodRevision) {
  for (const char* mark : {"older", "good"}) {
    run(mark, 3);
    load_all();
  }
  for (const std::string& name : replicas_of(cluster, "m")) {
    broken = {{name, "bad"}};
    run("bad", 3);
    load_all();
    EXPECT_THAT(status().rollout().fault().place(), HasSubstr(name));
    roll_back_to();
    EXPECT_THAT(replicas(), ElementsAre("good", "good", "good")) << name;
    EXPECT_FALSE(cluster.workloads.at("m").uneven());
  }
}

TEST_F(Rollouts, ARevisionThatServedOnSomeReplicasOnlyIsNotAGoodOne) {
  run("good", 2);
  load();
  broken = {{"m.replica-2", "half"}, {"m", "bad"}};
  run("half", 2);
  load_all();
  EXPECT_EQ(status().reason_code(), v1::WorkloadStatus::PARTIAL_ROLLOUT);
  run("bad", 2);
  load_all();
  roll_back_to();
  EXPECT_THAT(replicas(), ElementsAre("good", "good"));
}

TEST_F(Rollouts, ARollbackMendsTheReplicaThatIsDownBeforeItTouchesTheOneThatServes) {
  run("good", 2);
  load();
  broken = {{"m.replica-2", "bad"}};
  run("bad", 2);
  load_all();
  order(roll_back_deployment(cluster, controller, "m", 0));
  EXPECT_THAT(replicas(), ElementsAre("bad", "good STARTING"));
  broken.emplace("m.replica-2", "good");
  load_all();
  EXPECT_THAT(replicas(), ElementsAre("good", "good FAILED")) << "its failure holds no other back";
  EXPECT_EQ(status().rollout().state(), v1::Rollout::FAILED);
}

TEST_F(Rollouts, RollbackOnFailureReturnsTheReplicasThatWereUpdatedToo) {
  run("good", 3);
  load();
  broken = {{"m.replica-3", "bad"}};
  run("bad", 3, true);
  load_all();
  EXPECT_THAT(replicas(), ElementsAre("good", "good", "good"));
}

TEST_F(Rollouts, ANamedRevisionReachesAReplicaThatNeverHadIt) {
  run("a", 1);
  load();
  run("b", 2);
  load_all();
  roll_back_to(1);
  EXPECT_THAT(replicas(), ElementsAre("a", "a"));
}

TEST_F(Rollouts, AStopCancelsTheRolloutAndAStartTakesItUp) {
  run("a", 2);
  load();
  run("b", 2);
  order(stop_deployment(cluster, "m.replica-2"));
  load_all();
  EXPECT_THAT(replicas(), ElementsAre("b", "a STOPPED"));
  order(start_deployment(cluster, controller, "m"));
  load_all();
  EXPECT_THAT(replicas(), ElementsAre("b", "b"));
}

TEST_F(Rollouts, ARollbackInMidRollKeepsOneReplicaServing) {
  run("a", 2);
  load();
  run("b", 2);
  slow_to_prepare = true;
  load();
  EXPECT_THAT(replicas(), ElementsAre("b", "b PREPARING"));
  slow_to_prepare = false;
  order(roll_back_deployment(cluster, controller, "m", 0));
  EXPECT_THAT(replicas(), ElementsAre("a STARTING", "a"));
}

TEST_F(Rollouts, ARollbackCallsOffTheUpdateOfTheOnlyReplicaThatServes) {
  broken = {{"m.replica-2", "a"}};
  run("a", 1);
  load();
  run("a", 2);
  load_all();
  broken.clear();
  const std::string serving = status().groups(0).attempt();
  const uint32_t good = status().groups(0).revision();
  slow_to_prepare = true;
  run("b", 2);
  must(controller.loop->apply(must(roll_back_deployment(cluster, controller, "m", good))));
  slow_to_prepare = false;
  load_all();
  EXPECT_THAT(replicas(), ElementsAre("a", "a"));
  EXPECT_EQ(status().groups(0).attempt(), serving);
}

TEST_F(Rollouts, ARollbackDoesNotWaitForARestartThatHasNoMemory) {
  for (auto& [id, view] : cluster.nodes) {
    view.report.mutable_health()->set_memory_total_bytes(120 * kGiB);
    view.report.mutable_health()->set_memory_available_bytes(110 * kGiB);
  }
  run("good", 2);
  load();
  v1::Health& health = *cluster.nodes.at(must(find_target(cluster, "m.replica-2"))->nodes(0)).report.mutable_health();
  health.set_memory_available_bytes(kGiB);
  crash("m.replica-2");
  ASSERT_TRUE(must(find_target(cluster, "m.replica-2"))->attempt().awaits_memory());
  run("bad", 2);
  load_all();
  ASSERT_THAT(replicas(), ElementsAre("bad", "good RESTARTING"));
  roll_back_to();
  EXPECT_THAT(replicas(), ElementsAre("good", "good RESTARTING"));
  EXPECT_THAT(status().rollout().fault().cause(), HasSubstr("waits for memory"));
  health.set_memory_available_bytes(110 * kGiB);
  load_all();
  EXPECT_THAT(replicas(), ElementsAre("good", "good"));
  EXPECT_EQ(status().rollout().state(), v1::Rollout::DONE);
}

TEST_F(Rollouts, ARevisionThatTheOwnerHasMendedIsAGoodOne) {
  run("older", 2);
  for (const bool restarts : {false, true}) {
    load();
    const std::string mark = restarts ? "restarted" : "started";
    broken = {{"m.replica-2", mark}};
    run(mark, 2);
    load_all();
    broken = {{"m", "bad"}};
    order(restarts ? restart_deployment(cluster, controller, "m", false)
                   : start_deployment(cluster, controller, "m.replica-2"));
    load_all();
    run("bad", 2);
    load_all();
    roll_back_to();
    EXPECT_THAT(replicas(), ElementsAre(mark, mark));
  }
}

TEST_F(Rollouts, AFailedStartOfTheSameRecipeIsNoUpdate) {
  for (const char* mark : {"a", "b"}) {
    run(mark, 2);
    load_all();
  }
  order(stop_deployment(cluster, "m"));
  broken = {{"m.replica-2", "b"}};
  run("b", 2, true);
  const std::string attempt = status().groups(0).attempt();
  load_all();
  EXPECT_EQ(status().groups(0).attempt(), attempt) << "the one that serves was started again";
  EXPECT_THAT(replicas(), ElementsAre("b", "b FAILED"));
}

TEST_F(Rollouts, TheSameRecipeAgainLeavesARunningRolloutAsItIs) {
  run("a", 2);
  load();
  order(restart_deployment(cluster, controller, "m", false));
  run("a", 2);
  load();
  EXPECT_THAT(replicas(), ElementsAre("a", "a RESTARTING"));
  load();
  broken = {{"m.replica-2", "bad"}};
  run("bad", 2, true);
  run("bad", 2);
  load_all();
  EXPECT_THAT(replicas(), ElementsAre("a", "a"));
}

TEST_F(Rollouts, ARestartTakesTurnsAndWaitsForAnUpdate) {
  run("a", 2);
  EXPECT_THAT(error_of(restart_deployment(cluster, controller, "m", false)), HasSubstr("is being replaced"));
  load();
  order(restart_deployment(cluster, controller, "m", false));
  EXPECT_THAT(replicas(), ElementsAre("a RESTARTING", "a"));
  load();
  EXPECT_THAT(replicas(), ElementsAre("a", "a RESTARTING"));
}

}  // namespace
}  // namespace sparkd::test
