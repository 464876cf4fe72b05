#include "core/reconcile/reconcile.h"

#include "core/reconcile/intent.h"
#include "core/reconcile/status.h"
#include "tests/support/cluster.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;
using Order = v1::RankOrder;
using Report = v1::RankReport;

class Reconcile : public ::testing::Test {
 protected:
  void accept(const Result<Intent>& intent) {
    apply(cluster, must(intent).change.value());
    settle();
  }

  void run(const std::string& id) { accept(run_workload(cluster, "demo", launch_of(2), {"group-" + id, id})); }

  void serve(const std::string& id) {
    run(id);
    report_both(id, Report::PREPARED);
    report_both(id, Report::READY);
  }

  Report& report(const std::string& node, const std::string& attempt, Report::Phase phase,
                 const std::string& cause = "") {
    auto& ranks = *cluster.nodes[node].report.mutable_ranks();
    const auto known = std::ranges::find(ranks, attempt, &Report::attempt);
    Report& rank = known != ranks.end() ? *known : *ranks.Add();
    rank.set_workload("demo");
    rank.set_group("group-" + attempt);
    rank.set_attempt(attempt);
    rank.set_phase(phase);
    if (!cause.empty()) rank.mutable_fault()->set_cause(cause);
    settle();
    return rank;
  }

  void report_both(const std::string& attempt, Report::Phase phase) {
    report("spark-1", attempt, phase);
    report("spark-2", attempt, phase);
  }

  void settle() {
    if (!cluster.workloads.contains("demo")) return;
    if (const auto change = reconcile(cluster.workloads["demo"], cluster)) apply(cluster, *change);
  }

  Strings orders(const std::string& node = "spark-1") const {
    Strings all;
    const v1::DesiredState desired = desired_state(node, cluster);
    for (const Order& order : desired.orders()) all.push_back(order.attempt() + " " + Order::Goal_Name(order.goal()));
    return all;
  }

  v1::WorkloadStatus status() const { return workload_statuses(cluster, 0).at(0); }

  Cluster cluster = cluster_of(2);
};

TEST_F(Reconcile, ReleasesNoRankUntilAllArePrepared) {
  run("a");
  report("spark-1", "a", Report::PREPARED);
  EXPECT_THAT(orders(), ElementsAre("a PREPARE"));
  EXPECT_FALSE(desired_state("spark-1", cluster).orders(0).has_release());
  report("spark-2", "a", Report::PREPARED);
  EXPECT_THAT(orders(), ElementsAre("a RUN"));
  report_both("a", Report::RUNNING);
  EXPECT_EQ(status().phase(), v1::Phase::STARTING);
  EXPECT_EQ(status().endpoint(), "");
  report("spark-1", "a", Report::READY);
  EXPECT_EQ(status().endpoint(), "http://192.0.2.1:8000");
}

TEST_F(Reconcile, AnExitTakesTheGroupDownAndTheFirstCauseStays) {
  serve("a");
  report("spark-2", "a", Report::ENDED, "it crashed");
  EXPECT_THAT(orders(), ElementsAre("a STOP"));
  report("spark-1", "a", Report::ENDED, "it lost its peer");
  EXPECT_EQ(status().phase(), v1::Phase::RESTARTING);
  EXPECT_THAT(status().reason(), HasSubstr("rank 1 on spark-2: it crashed"));
}

TEST_F(Reconcile, SilenceIsNotDeath) {
  serve("a");
  cluster.nodes["spark-2"].online = false;
  cluster.nodes["spark-2"].report.Clear();
  settle();
  EXPECT_THAT(orders(), ElementsAre("a RUN"));
  EXPECT_EQ(status().phase(), v1::Phase::READY);
  EXPECT_THAT(status().reason(), HasSubstr("offline"));
}

TEST_F(Reconcile, AReplacementIsPreparedThenTheOldEndsThenItIsReleased) {
  serve("a");
  run("b");
  EXPECT_THAT(orders(), ElementsAre("a RUN", "b PREPARE"));
  report_both("b", Report::PREPARED);
  report("spark-1", "a", Report::ENDED);
  EXPECT_THAT(orders(), ElementsAre("a REMOVE", "b PREPARE"));
  report("spark-2", "a", Report::ENDED);
  EXPECT_THAT(orders(), ElementsAre("a REMOVE", "b RUN"));
  report_both("a", Report::REMOVED);
  EXPECT_THAT(orders(), ElementsAre("b RUN"));
}

TEST_F(Reconcile, AReplacementThatFailsToPrepareLeavesTheOldServing) {
  serve("a");
  run("b");
  report("spark-2", "b", Report::ENDED, "mod broken exited");
  EXPECT_THAT(orders(), ElementsAre("a RUN", "b STOP"));
  EXPECT_EQ(status().phase(), v1::Phase::READY);
  EXPECT_THAT(status().reason(), HasSubstr("revision 2 was not applied: rank 1 on spark-2: mod broken"));
}

TEST_F(Reconcile, AReplacementCanBeCalledOff) {
  serve("a");
  run("b");
  accept(keep_predecessor(cluster, "demo"));
  EXPECT_THAT(orders(), ElementsAre("a RUN", "b REMOVE"));
  EXPECT_EQ(status().phase(), v1::Phase::READY);
}

TEST_F(Reconcile, OneRankPrefersTheHeadAndThenStaysWhereItIs) {
  const auto place = [&](const std::string& name, const v1::Launch& launch) {
    accept(run_workload(cluster, name, launch, {name, name}));
    return find_group(cluster.workloads.at(name), v1::Group::TARGET)->nodes(0);
  };
  cluster.nodes["spark-2"].head = true;
  EXPECT_EQ(place("first", launch_of(1)), "spark-2");
  EXPECT_EQ(place("other-port", launch_of(1, 8001)), "spark-2");
  EXPECT_EQ(place("same-port", launch_of(1)), "spark-1");
  v1::Launch by_address = launch_of(1, 8002);
  by_address.add_pinned_nodes("192.168.101.1");
  EXPECT_EQ(place("pinned", by_address), "spark-1");
  EXPECT_EQ(place("pinned", launch_of(1, 8002)), "spark-1");
}

TEST_F(Reconcile, ARestartWaitsForEveryOldRank) {
  serve("a");
  accept(restart_workload(cluster, "demo", launch_of(2), {"", "b"}));
  report("spark-1", "a", Report::ENDED);
  EXPECT_THAT(orders(), ElementsAre("a STOP"));
  EXPECT_EQ(status().phase(), v1::Phase::RESTARTING);
  report("spark-2", "a", Report::ENDED);
  EXPECT_THAT(orders(), ElementsAre("b PREPARE"));
  EXPECT_EQ(status().restarts(), 1);
}

TEST_F(Reconcile, AStopHoldsForANodeThatIsOffline) {
  serve("a");
  cluster.nodes["spark-2"].online = false;
  accept(stop_workload(cluster, "demo"));
  report("spark-1", "a", Report::ENDED);
  EXPECT_EQ(status().phase(), v1::Phase::STOPPED);
  EXPECT_THAT(orders("spark-2"), ElementsAre("a STOP"));
}

TEST_F(Reconcile, AnUnknownAttemptIsLeftRunningUntilItIsStoppedByName) {
  report_both("lost", Report::READY);
  EXPECT_THAT(orders(), IsEmpty());
  EXPECT_EQ(status().phase(), v1::Phase::ORPHANED);
  accept(stop_workload(cluster, "demo"));
  EXPECT_THAT(orders("spark-2"), ElementsAre("lost REMOVE"));
}

TEST_F(Reconcile, RefusesWhatCannotBePlaced) {
  EXPECT_THAT(error_of(run_workload(cluster, "big", launch_of(3), {})),
              AllOf(HasSubstr("needs 3 nodes"), HasSubstr("--tp 2")));
  serve("a");
  EXPECT_THAT(error_of(run_workload(cluster, "other", launch_of(2), {})), HasSubstr("in use by the deployment demo"));
  const v1::Workload other = must(run_workload(cluster, "other", launch_of(2, 8001), {})).change->workload;
  EXPECT_THAT(other.groups(0).attempt().plan().ranks(1).release().command(), HasSubstr("--master-port 29502"));
  EXPECT_THAT(error_of(stop_workload(cluster, "dmeo")), HasSubstr("did you mean demo?"));
}

}  // namespace
}  // namespace sparkd::test
