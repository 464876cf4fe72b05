#include "core/reconcile/recovery.h"

#include "core/admission/model_facts.h"
#include "core/reconcile/intent.h"
#include "core/reconcile/reconcile.h"
#include "core/reconcile/status.h"
#include "core/reconcile/timers.h"
#include "core/reconcile/timing.h"
#include "core/text/sizes.h"
#include "tests/support/cluster.h"
#include "tests/support/plans.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

using namespace core;
using namespace std::chrono_literals;
using Report = v1::RankReport;

// Two Sparks with 120 GiB, and the deployment `demo` on both.
class Recovering : public ::testing::Test {
 protected:
  Recovering() {
    launch.set_command("vllm serve m -tp 2 --gpu-memory-utilization 0.8");
    for (auto& [id, view] : cluster.nodes) {
      view.report.mutable_health()->set_memory_total_bytes(120 * kGiB);
      view.report.mutable_health()->mutable_guard()->set_floor_bytes(kGiB);
    }
    set_available(115);
  }

  void set_available(uint64_t gibibytes) {
    for (auto& [id, view] : cluster.nodes) view.report.mutable_health()->set_memory_available_bytes(gibibytes * kGiB);
  }
  AttemptInputs inputs() {
    ++count_;
    return {.group_id = fmt::format("g{}", count_), .attempt_id = fmt::format("a{}", count_), .model = model};
  }
  Result<Intent> ask(const std::string& name = "demo") { return run_workload(cluster, name, launch, inputs()); }
  const v1::Group& group() const { return *must(find_target(cluster, "demo")); }
  v1::WorkloadStatus status() const { return workload_status(cluster, cluster.workloads.at("demo"), 0); }

  void commit(Change change) {
    stamp_stages(cluster, change.workload, 1);
    apply(cluster, change);
  }
  void settle() {
    if (const auto change = reconcile(cluster.workloads.at("demo"), cluster)) commit(*change);
    for (const auto& [name, workload] : std::map(cluster.workloads)) {
      if (!is_restart_due(cluster, workload)) continue;
      if (const auto change = begin_restart(cluster, name, launch, inputs())) commit(*change);
    }
  }
  void wait(std::chrono::seconds span) {
    advance_timers(cluster, 0s);
    for (; span > 0s; span -= 1s) {
      advance_timers(cluster, 1s);
      settle();
    }
  }
  Report& report(int rank) {
    auto& ranks = *cluster.nodes.at(group().nodes(rank)).report.mutable_ranks();
    const auto found = std::ranges::find(ranks, group().attempt().id(), &Report::attempt);
    Report& it = found != ranks.end() ? *found : *ranks.Add();
    it.set_attempt(group().attempt().id());
    return it;
  }
  void reach(Report::Phase phase) {
    for (const int rank : {0, 1}) report(rank).set_phase(phase);
    settle();
  }
  void load() {
    reach(Report::PREPARED);
    reach(Report::READY);
  }
  void serve() {
    commit(*must(ask()).change);
    load();
  }
  void end(int rank, v1::Ending ending) {
    report(rank).set_phase(Report::ENDED);
    report(rank).set_ending(ending);
    report(rank).mutable_fault()->set_cause(name_of(ending));
    settle();
  }
  void crash(v1::Ending ending = v1::CRASH) {
    end(1, ending);
    reach(Report::ENDED);
  }

  Cluster cluster = cluster_of(2);
  v1::Launch launch = launch_of(2);
  v1::ModelFacts model;

 private:
  int count_ = 0;
};

TEST_F(Recovering, BacksOffSpendsItsBudgetAndGivesUp) {
  serve();
  for (const auto pause : {0s, 5s, 10s, 20s, 40s}) {
    crash();
    if (pause > 0s) {
      wait(pause - 1s);
      EXPECT_THAT(status().reason(), HasSubstr("waits for a pause"));
      wait(1s);
    }
    ASSERT_EQ(group().attempt().stage(), v1::Attempt::PREPARING);
    load();
  }
  crash();
  EXPECT_EQ(status().phase(), v1::Phase::FAILED);
  EXPECT_EQ(status().restarts(), 5U);
  EXPECT_THAT(status().reason(), HasSubstr("budget of 5 restarts is spent"));
  commit(*must(start_workload(cluster, "demo", launch, inputs())).change);
  EXPECT_EQ(status().restarts_left(), 5U);
}

TEST_F(Recovering, OneFallOfMemoryIsNotRestartedInto) {
  serve();
  crash(v1::GUARD);
  wait(2s);
  EXPECT_THAT(status().reason(), HasSubstr("waits for a pause"));
  set_available(1);
  wait(3s);
  reach(Report::PREPARED);
  EXPECT_THAT(status().reason(), HasSubstr("waiting for memory"));
  set_available(115);
  load();
  EXPECT_EQ(status().phase(), v1::Phase::READY);
  EXPECT_EQ(status().restarts(), 1U);
}

TEST_F(Recovering, ACrashIsTheReasonEvenAfterAnUpdateWasRejected) {
  commit(*must(ask()).change);
  settle();
  load();
  commit(*must(ask()).change);
  report(1).set_phase(Report::ENDED);
  report(1).mutable_fault()->set_cause("the mod failed");
  settle();
  ASSERT_THAT(status().reason(), HasSubstr("was not applied"));
  for (const int rank : {0, 1}) {
    report(rank).set_phase(Report::ENDED);
    report(rank).mutable_fault()->set_cause("it crashed");
  }
  settle();
  wait(5s);
  ASSERT_EQ(group().attempt().stage(), v1::Attempt::PREPARING);
  EXPECT_THAT(status().reason(), HasSubstr("it crashed"));
  EXPECT_THAT(status().fault().cause(), Not(HasSubstr("the mod")));
}

TEST_F(Recovering, AModelThatIsNotCachedComesWithWhyItWasNotFetched) {
  commit(*must(ask()).change);
  settle();
  reach(Report::PREPARED);
  report(0).set_phase(Report::ENDED);
  report(0).mutable_fault()->set_cause("it exited");
  report(0).add_clues()->set_signature("not-cached");
  report(0).add_warnings("m is left to the engine: HTTP 403");
  settle();
  EXPECT_THAT(group().attempt().fault().output(), ElementsAre(HasSubstr("HTTP 403")));
}

TEST_F(Recovering, HealthyTimeRefillsTheBudgetButAStallDoesNot) {
  serve();
  crash();
  load();
  wait(599s);
  advance_timers(cluster, 1h);
  wait(599s);
  EXPECT_EQ(status().restarts_left(), 4U);
  wait(1s);
  EXPECT_EQ(status().restarts_left(), 5U);
}

TEST_F(Recovering, AFreezeCountsEvenIfThePeersExitIsSeenFirst) {
  serve();
  for (const v1::Phase phase : {v1::Phase::RESTARTING, v1::Phase::FAILED}) {
    load();
    end(0, v1::CRASH);
    EXPECT_EQ(status().phase(), v1::Phase::RESTARTING);
    end(1, v1::UNCLEAN_REBOOT);
    EXPECT_EQ(status().phase(), phase);
  }
  EXPECT_THAT(status().reason(), AllOf(HasSubstr("rank 1"), HasSubstr("to protect the machine")));
}

TEST_F(Recovering, AFirstStartGoesOnAfterARebootUnlessItMayHaveCausedThat) {
  commit(*must(ask()).change);
  crash(v1::UNCLEAN_REBOOT);  // In its download.
  EXPECT_EQ(status().restarts(), 1U);
  reach(Report::PREPARED);
  crash(v1::REBOOT);
  wait(5s);
  EXPECT_EQ(status().restarts(), 2U);
  reach(Report::PREPARED);
  crash(v1::UNCLEAN_REBOOT);
  EXPECT_EQ(status().phase(), v1::Phase::FAILED);
}

TEST_F(Recovering, AFirstStartThatGoesOnAfterARebootStillMeetsAdmission) {
  commit(*must(ask()).change);
  crash(v1::REBOOT);
  report(0).mutable_model()->set_heads(9);
  reach(Report::PREPARED);
  EXPECT_THAT(status().reason(), HasSubstr("9 attention heads"));
  reach(Report::ENDED);
  EXPECT_EQ(status().phase(), v1::Phase::FAILED);
}

TEST_F(Recovering, WaitsForMemoryAtNoCostAndNamesItsHolder) {
  serve();
  set_available(60);
  cluster.nodes.at("spark-1").report.mutable_health()->mutable_guard()->add_holders()->set_name("the container hog");
  crash();
  reach(Report::PREPARED);
  wait(900s);
  EXPECT_THAT(status().reason(), AllOf(HasSubstr("needs 96.0 GiB"), HasSubstr("the container hog")));
  EXPECT_EQ(status().restarts_left(), 5U);
  set_available(110);
  settle();
  EXPECT_EQ(group().attempt().stage(), v1::Attempt::RELEASED);
  EXPECT_EQ(status().restarts_left(), 4U);
}

TEST_F(Recovering, DoesNotRestartJustOverTheFloor) {
  launch.set_command("my-server --port 8000");
  launch.set_engine("generic");
  serve();
  set_available(1);
  crash(v1::GUARD);
  wait(5s);
  reach(Report::PREPARED);
  EXPECT_THAT(status().reason(), AllOf(HasSubstr("waiting for memory"), HasSubstr("needs 1.5 GiB")));
  set_available(2);
  load();
  EXPECT_EQ(status().phase(), v1::Phase::READY);
}

TEST_F(Recovering, WaitsAWhileForItsFabricBeforeItTakesASlowerNetwork) {
  serve();
  v1::Inventory& inventory = *cluster.nodes.at("spark-2").report.mutable_inventory();
  for (v1::Interface& it : *inventory.mutable_interfaces()) {
    it.set_rdma_active(false);
    it.set_up(it.rdma_device().empty());
  }
  crash();
  wait(119s);
  EXPECT_THAT(status().reason(), HasSubstr("network is not what it was"));
  wait(1s);
  EXPECT_EQ(group().attempt().stage(), v1::Attempt::PREPARING);
}

TEST_F(Recovering, ARevisionThatWasNeverReadyGetsOneMoreTryOnlyWithColdCaches) {
  for (const auto& [cold, ending, tries] :
       {std::tuple{true, v1::CRASH, 1}, {false, v1::OUT_OF_MEMORY, 1}, {true, v1::OUT_OF_MEMORY, 2}}) {
    cluster.workloads.clear();
    commit(*must(ask()).change);
    int made = 0;
    for (; status().phase() != v1::Phase::FAILED && made < 9; ++made) {
      reach(Report::PREPARED);
      report(1).set_cold_caches(cold);
      crash(ending);
    }
    EXPECT_EQ(made, tries);
  }
}

TEST_F(Recovering, NeedsEvidenceToRestartWithinAMinute) {
  serve();
  const auto stall = [&](uint64_t seconds) {
    for (const int rank : {0, 1}) report(rank).mutable_vitals()->set_quiet_ms(seconds * 1000);
    report(0).mutable_vitals()->set_unanswered_ms(seconds * 1000);
    settle();
    return status().phase();
  };
  report(0).mutable_vitals()->set_spinning_ms(299'000);
  EXPECT_EQ(stall(299), v1::Phase::READY) << "its peer may be compiling";
  report(1).mutable_vitals()->set_spinning_ms(39'000);
  EXPECT_EQ(stall(39), v1::Phase::READY);
  cluster.nodes.at("spark-2").online = false;
  EXPECT_EQ(stall(900), v1::Phase::READY) << "silence is not death";
  cluster.nodes.at("spark-2").online = true;
  EXPECT_EQ(stall(40), v1::Phase::RESTARTING);
  EXPECT_THAT(status().reason(), HasSubstr("deadlock"));
}

TEST_F(Recovering, ABusyStartIsOnlySlowUntilHoursHavePassed) {
  commit(*must(ask()).change);
  reach(Report::PREPARED);
  const auto after = [&](std::chrono::milliseconds quiet) {
    for (const int rank : {0, 1}) report(rank).mutable_vitals()->set_quiet_ms(quiet.count());
    report(0).mutable_vitals()->set_idle_ms(quiet.count());
    report(1).mutable_vitals()->set_spinning_ms(quiet.count());
    settle();
    return status().phase();
  };
  EXPECT_EQ(after(48min), v1::Phase::STARTING);
  EXPECT_THAT(status().reason(), HasSubstr("the start is slow"));
  EXPECT_EQ(after(6h), v1::Phase::FAILED);
}

TEST_F(Recovering, AStartFailsOnEvidence) {
  const std::map<std::string, std::function<void(v1::Vitals&)>> kinds{
      {"is frozen", [](v1::Vitals& it) { it.set_frozen_ms(300'000); }},
      {"is idle", [](v1::Vitals& it) { it.set_idle_ms(300'000); }},
      {"fatal error", [](v1::Vitals& it) { it.set_fatal(true); }}};
  for (const auto& [words, show] : kinds) {
    cluster.workloads.clear();
    commit(*must(ask()).change);
    reach(Report::PREPARED);
    for (const int rank : {0, 1}) report(rank).mutable_vitals()->set_quiet_ms(300'000);
    for (const int rank : {0, 1}) show(*report(rank).mutable_vitals());
    settle();
    EXPECT_EQ(status().phase(), v1::Phase::FAILED);
    EXPECT_THAT(status().reason(), HasSubstr(words));
  }
}

TEST_F(Recovering, OnlyAHangAsksForStacksAndItsIncidentKeepsThem) {
  const auto wanted = [&] { return desired_state(group().nodes(0), cluster).orders(0).wants_stacks(); };
  serve();
  end(1, v1::CRASH);
  EXPECT_FALSE(wanted());
  reach(Report::ENDED);
  load();
  for (const int rank : {0, 1}) {
    report(rank).mutable_vitals()->set_quiet_ms(300'000);
    report(rank).mutable_vitals()->set_unanswered_ms(300'000);
  }
  settle();
  EXPECT_TRUE(wanted());
  for (const int rank : {1, 0}) {
    report(rank).add_stacks()->add_frames("a.py:1 in wait");
    report(rank).set_phase(Report::ENDED);
    settle();
  }
  const auto& stacks = cluster.workloads.at("demo").incidents(1).stacks();
  ASSERT_EQ(stacks.size(), 2);
  EXPECT_EQ(std::pair(stacks[0].rank(), stacks[1].rank()), std::pair(0U, 1U));
}

TEST_F(Recovering, AnEngineThatWantsAKeyIsNotStuck) {
  commit(*must(ask()).change);
  reach(Report::PREPARED);
  for (const int rank : {0, 1}) {
    report(rank).mutable_vitals()->set_quiet_ms(86'400'000);
    report(rank).mutable_vitals()->set_idle_ms(86'400'000);
  }
  report(0).mutable_vitals()->set_wants_key(true);
  settle();
  EXPECT_EQ(status().phase(), v1::Phase::STARTING);
  EXPECT_EQ(status().reason_code(), v1::WorkloadStatus::WANTS_KEY);
  report(0).mutable_vitals()->clear_wants_key();
  settle();
  EXPECT_EQ(status().phase(), v1::Phase::FAILED);
}

TEST_F(Recovering, RanksWithDifferentCommitsAreNeverReleased) {
  v1::Model& served = *launch.add_models();
  served.set_repository("m");
  served.set_served(true);
  commit(*must(ask()).change);
  for (const int rank : {0, 1}) report(rank).set_model_commit(std::string(40, rank == 0 ? 'a' : 'b'));
  reach(Report::PREPARED);
  EXPECT_THAT(status().reason(), HasSubstr("commit bbbb"));
}

TEST_F(Recovering, TablesThatStayOnDiskCountForNothing) {
  model.set_weight_bytes(400 * kGiB);
  launch.set_command(R"(vllm serve m -tp 2 --engram-config '{"disk_offload": true}')");
  EXPECT_THAT(must(ask()).warnings, ::testing::Each(::testing::Not(HasSubstr("weights"))));
  launch.set_command("vllm serve m -tp 2");
  EXPECT_THAT(error_of(ask()), HasSubstr("weights"));
}

TEST_F(Recovering, RefusesAFractionThatIsNotFreeWithOneThatIs) {
  set_available(90);
  EXPECT_THAT(error_of(ask()), AllOf(HasSubstr("96.0 GiB"), HasSubstr("90.0 GiB"), HasSubstr("utilization=0.68")));
  AttemptInputs forced = inputs();
  forced.force = true;
  EXPECT_THAT(must(run_workload(cluster, "demo", launch, forced)).warnings, Contains(HasSubstr("forced")));
  launch.set_command("vllm serve m -tp 2 --gpu-memory-utilization 0.68");
  EXPECT_THAT(must(ask()).warnings, IsEmpty());
}

TEST_F(Recovering, CountsWhatOthersWillTakeButNotWhatIsReplaced) {
  commit(*must(ask()).change);
  launch.set_port(8001);
  EXPECT_THAT(error_of(ask("other")), HasSubstr("the deployment demo (96.0 GiB)"));
  load();
  set_available(15);
  EXPECT_THAT(must(ask()).warnings, IsEmpty());
}

TEST_F(Recovering, RefusesHeadsAndWeightsThatCannotFitButOnlyDoubtsTheKvCache) {
  model = read_model_config(R"({"num_attention_heads": 9, "num_key_value_heads": 3})");
  EXPECT_THAT(error_of(ask()), AllOf(HasSubstr("9 attention heads"), HasSubstr("--tp 1 --pp 2")));
  model = read_model_config(R"({"text_config": {"num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 128,
                                "num_hidden_layers": 80, "max_position_embeddings": 1000000}})");
  model.set_weight_bytes(400 * kGiB);
  EXPECT_THAT(error_of(ask()), AllOf(HasSubstr("200.0 GiB on each rank"), HasSubstr("4 nodes")));
  model.set_weight_bytes(168 * kGiB);
  EXPECT_THAT(must(ask()).warnings, Contains(HasSubstr("-o max_model_len=65536")));
}

TEST_F(Recovering, AModelThatArrivesLateIsRefusedBeforeTheOldOneIsStopped) {
  serve();
  const std::string serving = group().attempt().id();
  commit(*must(ask()).change);
  *report(0).mutable_model() = read_model_config(R"({"n_head": 9})");
  reach(Report::PREPARED);
  EXPECT_EQ(group().attempt().id(), serving);
  EXPECT_THAT(status().reason(), AllOf(HasSubstr("not applied"), HasSubstr("heads")));
}

TEST(ModelConfig, SurvivesAnyText) {
  for_all([] {
    const v1::ModelFacts facts =
        read_model_config(text_from({"{", "}", "[", "]", ":", ",", "0", "8", "-1", "1e99", "null", R"("n_head":)",
                                     R"("text_config":)", R"("layer_types":)", R"({"n_head":8,)"}));
    RC_ASSERT((facts.heads() == 0) == (facts.kv_heads() == 0));
  });
}

TEST(Supervision, ComesFromTheRecipeOrAnOption) {
  const std::string recipe = "model: a/b\ncommand: vllm serve a/b\nsparkd:\n  on_hang: warn\n  memory_floor: 6 GB\n";
  const v1::Supervision read = Request(recipe).set("sparkd.max_restarts", "0").plan().supervision();
  EXPECT_TRUE(read.only_warn() && read.has_max_restarts());
  EXPECT_EQ(read.memory_floor_bytes(), 6 * kGiB);
  EXPECT_THAT(Request(recipe + "  hang_timeout_s: 1\n").error(), AllOf(HasSubstr("r.yaml:6"), HasSubstr("from 5")));
  EXPECT_THAT(Request(recipe).set("sparkd.on_hung", "x").warnings(), Contains(HasSubstr("did you mean `on_hang`")));
}

}  // namespace
}  // namespace sparkd::test
