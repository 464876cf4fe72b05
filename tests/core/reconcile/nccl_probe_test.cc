// The reconciler with the NCCL probe and with jobs, and the watch on the links.
#include "core/reconcile/nccl_probe.h"

#include "core/fabric/nccl_probe.h"
#include "core/health/link_monitor.h"
#include "core/plan/job.h"
#include "core/reconcile/jobs.h"
#include "core/reconcile/reconcile.h"
#include "core/reconcile/recovery.h"
#include "tests/support/cluster.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;
using namespace std::chrono_literals;
using Report = v1::RankReport;

constexpr const char* kPassed = "NCCL probe: passed version=2.30.7 transport=IB latency_us=25.0 bus_gb_s=18.000";
constexpr const char* kSlow = "NCCL probe: passed version=2.30.7 transport=IB latency_us=25.0 bus_gb_s=3.000";
constexpr const char* kCannotRun = "NCCL probe: cannot-run: the image has no libnccl.so.2 that can be loaded";
constexpr const char* kFailed = "NCCL probe: failed version=2.30.7: rank 1: ncclCommInitRank: unhandled system error";

class OnTwoSparks : public ::testing::Test {
 protected:
  OnTwoSparks() { launch.mutable_sandbox()->set_image("image"); }

  void settle() {
    const std::optional<Change> change = reconcile(cluster.workloads.at("demo"), cluster);
    if (!change) return;
    apply(cluster, *change);
    if (change->probe) remember_nccl_probe(cluster.nodes.at(change->probe->nodes(0)).node, *change->probe);
  }

  // `change` alters what each node reports.
  void report(Report::Phase phase, const std::function<void(Report&)>& change = [](Report& /*report*/) {}) {
    for (auto& [id, view] : cluster.nodes) {
      view.report.clear_ranks();
      Report& rank = *view.report.add_ranks();
      rank.set_attempt(group().attempt().id());
      rank.set_rank(id == "spark-1" ? 0 : 1);
      rank.set_phase(phase);
      rank.mutable_image()->set_identity(image);
      change(rank);
    }
    settle();
  }

  const v1::Group& group() const { return *find_group(cluster.workloads.at("demo"), v1::Group::TARGET); }
  v1::Inventory& second() { return *cluster.nodes.at("spark-2").report.mutable_inventory(); }

  // Whether it probes. If so, the ranks then print the line.
  bool start(const std::string& line) {
    cluster.workloads.clear();
    const std::string id = std::to_string(++starts);
    apply(cluster,
          must(run_workload(cluster, "demo", launch, {.group_id = "g" + id, .attempt_id = id, .force = forced}))
              .change.value());
    report(Report::PREPARED);
    const bool probes = group().attempt().plan().ranks(1).release().prelude_size() > launch.prelude_size();
    report(line == kFailed ? Report::ENDED : Report::READY, [&](Report& it) {
      if (probes) *it.mutable_log()->mutable_nccl() = parse_nccl_probe_line(line).value();
      if (line == kFailed) it.mutable_fault()->add_output(line);
    });
    return probes;
  }

  Cluster cluster = cluster_of(2);
  v1::Launch launch = launch_of(2);
  std::string image = "first";
  int starts = 0;
  bool forced = false;
};

using Probing = OnTwoSparks;

TEST_F(Probing, APassHoldsUntilABootALinkTheImageOrASettingChanges) {
  const std::vector<std::function<void()>> changes{[] {},
                                                   [&] { second().set_boot_id("new"); },
                                                   [&] { second().mutable_interfaces(1)->set_link_changes(2); },
                                                   [&] { second().mutable_interfaces(2)->set_mtu(1500); },
                                                   [&] { image = "second"; },
                                                   [&] { launch.add_env()->set_name("NCCL_PROTO"); },
                                                   [&] { launch.set_command("NCCL_ALGO=Ring vllm serve m"); }};
  for (const auto& change : changes) {
    change();
    EXPECT_TRUE(start(kPassed)) << starts;
    EXPECT_FALSE(start(kPassed)) << starts;
  }
  launch.set_command("NCCL_ALGO=Ring vllm serve another");
  EXPECT_FALSE(start(kPassed));
}

TEST_F(Probing, OneThatCannotRunWaitsForTheNextChangeAndASlowOneDoesNot) {
  EXPECT_TRUE(start(kCannotRun));
  EXPECT_EQ(group().attempt().stage(), v1::Attempt::READY);
  EXPECT_FALSE(start(kCannotRun));
  image = "second";
  EXPECT_TRUE(start(kSlow));
  EXPECT_TRUE(group().attempt().probe().slow());
  EXPECT_TRUE(start(kPassed));
}

TEST_F(Probing, AFailureIsTheStartsCause) {
  start(kFailed);
  EXPECT_EQ(group().attempt().fault().cause(),
            "the NCCL probe has failed with NCCL 2.30.7: rank 1: ncclCommInitRank: unhandled system error");
  EXPECT_THAT(group().attempt().fault().remedy(), HasSubstr("sparkd.nccl_probe=false"));
  EXPECT_TRUE(start(kPassed));
}

TEST_F(Probing, AForcedStartOrARollbackProbesToo) {
  forced = true;
  EXPECT_TRUE(start(kPassed));
}

TEST_F(Probing, AReturnToTheImageThatPassedClearsAnothersFailure) {
  start(kPassed);
  image = "second";
  start(kFailed);
  image = "first";
  EXPECT_TRUE(start(kPassed));
  EXPECT_FALSE(start(kPassed));
}

TEST_F(Probing, AFailureOnlyWarnsWhereTheCommandMayHideSettings) {
  for (const char* command : {"bash /serve.sh", ". env; vllm serve m", "NCCL_ALGO=$A vllm serve m", "vllm serve m"}) {
    launch.set_command(command);
    EXPECT_EQ(NcclSettings(launch).computed, launch.command() != "vllm serve m") << command;
  }
}

TEST_F(Probing, NeedsAGpuOnEveryNode) {
  second().set_gpus(0);
  EXPECT_FALSE(start(kPassed));
}

TEST_F(Probing, ComesAfterTheRecipesPreludeAndBeforeTheEngines) {
  launch.set_engine("vllm-ray");
  launch.add_prelude(". venv");
  start(kPassed);
  const auto& prelude = group().attempt().plan().ranks(0).release().prelude();
  EXPECT_EQ(prelude[0], ". venv");
  EXPECT_THAT(prelude[1], HasSubstr(R"(nccl-probe" 0 2 192.168.100.1 29501 )"));
}

class Jobs : public OnTwoSparks {
 protected:
  Jobs() {
    v1::Job job;
    job.set_command("work --api-key hush-hush");
    job.set_timeout_s(9);
    launch = must(as_job(launch, job, 0));
    apply(cluster, must(run_job(cluster, "demo", launch, {"g", "a"})).change.value());
    report(Report::PREPARED);
  }

  // A negative status leaves the rank running.
  void exit_with(int first, int second) {
    report(Report::ENDED, [&](Report& it) {
      const int status = it.rank() == 0 ? first : second;
      if (status < 0) return it.set_phase(Report::RUNNING);
      it.set_exit_status(status);
      if (status > 0) it.mutable_fault()->set_cause("it broke with hush-hush");
    });
  }
  v1::WorkloadStatus status() const { return job_statuses(cluster, 0).at(0); }
  void collect() {
    for (const Uncollected& it : uncollected_outputs(cluster)) apply(cluster, note_outputs(cluster, it, {}).value());
  }
};

TEST_F(Jobs, SucceedOnceEveryRankHasAndTheOutputsAreIn) {
  exit_with(0, -1);
  EXPECT_EQ(status().phase(), v1::Phase::RUNNING);
  exit_with(0, 0);
  EXPECT_EQ(status().phase(), v1::Phase::COLLECTING);
  collect();
  EXPECT_EQ(status().phase(), v1::Phase::SUCCEEDED);
  EXPECT_TRUE(status().has_exit_status());
  EXPECT_EQ(job_command(launch), "work --api-key '***'");
}

TEST_F(Jobs, OneRanksFailureStopsTheOthersAndNothingRestarts) {
  exit_with(-1, 3);
  EXPECT_EQ(desired_state("spark-1", cluster).orders(0).goal(), v1::RankOrder::STOP);
  exit_with(143, 3);
  collect();
  EXPECT_EQ(status().phase(), v1::Phase::FAILED);
  EXPECT_EQ(status().exit_status(), 3);
  EXPECT_EQ(status().reason(), "rank 1 on spark-2: it broke with ***");
  for (const auto& [name, workload] : cluster.workloads) EXPECT_FALSE(is_restart_due(cluster, workload)) << name;
}

TEST_F(Jobs, OutputsOfAnOfflineNodeAreCollectedWhenItIsBack) {
  exit_with(0, 0);
  cluster.nodes.at("spark-2").online = false;
  collect();
  EXPECT_EQ(status().phase(), v1::Phase::SUCCEEDED);
  EXPECT_TRUE(status().groups(0).ranks(1).result().has_output_fault());
  cluster.nodes.at("spark-2").online = true;
  EXPECT_EQ(uncollected_outputs(cluster).size(), 1);
}

TEST_F(Jobs, ShareTheirNamesWithDeploymentsButNoneOfTheirVerbs) {
  EXPECT_THAT(error_of(run_job(cluster, "demo", launch, {})), HasSubstr("is running"));
  for (const auto verb : {start_workload, restart_workload})
    EXPECT_THAT(error_of(verb(cluster, "demo", launch, {})), HasSubstr("is a job"));
  EXPECT_THAT(error_of(run_workload(cluster, "demo", launch_of(1), {})), HasSubstr("is a job"));
  apply(cluster, must(run_workload(cluster, "model", launch_of(1), {"h", "b"})).change.value());
  EXPECT_THAT(error_of(run_job(cluster, "model", launch, {})), HasSubstr("is a deployment"));
}

class Watching : public OnTwoSparks {
 protected:
  std::string after(std::chrono::seconds step) {
    Strings types;
    for (const v1::Event& event : watch.step(cluster, now += step)) types.push_back(event.type());
    return join(types, " ");
  }

  // To the counters of both nodes.
  void add_bytes(double sent, double received, double by_rdma) {
    for (auto& [id, view] : cluster.nodes) {
      auto& links = *view.report.mutable_health()->mutable_links();
      for (const char* name : {"enp1s0f0np0", "enP2p1s0f0np0"}) {
        if (links.size() < 2) links.Add()->set_interface(name);
      }
      for (v1::LinkSample& link : links) link.set_rdma_sent_bytes(link.rdma_sent_bytes() + by_rdma);
      links[0].set_sent_bytes(links[0].sent_bytes() + sent);
      links[0].set_received_bytes(links[0].received_bytes() + received);
    }
  }

  LinkMonitor watch;
  std::chrono::seconds now{};
};

TEST_F(Watching, ALinksChangesAreToldUntilTheyAreTooMany) {
  v1::Interface& link = *second().mutable_interfaces(1);
  Strings told{after(1s)};
  link.set_link_changes(2);
  told.push_back(after(1s));
  for (int change = 0; change < 7; ++change) {
    link.set_up(!link.up());
    told.push_back(after(1s));
  }
  told.push_back(after(20min));
  EXPECT_THAT(told, ElementsAre("", "link-flap", "link-down", "link-up", "link-down", "link-flapping", "", "", "", ""));
  link.set_up(true);
  EXPECT_EQ(after(1s), "link-up");
}

TEST_F(Watching, OnlyErrorsThatGrowAreTold) {
  add_bytes(0, 0, 0);
  v1::Amount& errors = *cluster.nodes.at("spark-2").report.mutable_health()->mutable_links(0)->add_errors();
  errors.set_name("packet_seq_err");
  Strings told;
  for (const double count : {5000, 5003, 5100, 9000}) {
    errors.set_value(count);
    told.push_back(after(61s));
  }
  EXPECT_THAT(told, ElementsAre("", "", "link-errors", ""));
}

TEST_F(Watching, AnAllReduceThroughTheKernelIsNcclOnSocketsAndACopyIsNot) {
  launch.set_command("vllm serve m -tp 2");
  start(kPassed);
  Strings told;
  for (const auto& [sent, received, by_rdma] :
       {std::tuple(0.0, 0.0, 0.0), {9e9, 2e7, 0}, {5e7, 5e7, 9e8}, {5e7, 5e7, 0}, {5e7, 5e7, 0}}) {
    add_bytes(sent, received, by_rdma);
    told.push_back(after(7s));
  }
  EXPECT_THAT(told, ElementsAre("", "", "", "nccl-sockets", ""));
  EXPECT_TRUE(watch.is_on_sockets("1"));
  add_bytes(0, 0, 1e6);
  after(7s);
  EXPECT_FALSE(watch.is_on_sockets("1"));
}

TEST_F(Watching, ALinksOwnTestIsNoAllReduce) {
  launch.set_command("vllm serve m -tp 2");
  start(kPassed);
  add_bytes(0, 0, 0);
  after(1s);
  add_bytes(5e9, 5e9, 0);
  watch.discount_traffic(now);
  for (const auto step : {1s, 7s, 7s}) EXPECT_EQ(after(step), "");
}

}  // namespace
}  // namespace sparkd::test
