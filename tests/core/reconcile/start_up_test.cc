// The ledger, the choices that shorten a start, and the standby, through the real control loop.
#include <random>

#include "core/engine/registry.h"
#include "core/lifecycle/log_reader.h"
#include "core/model/startup.h"
#include "core/reconcile/ledger.h"
#include "core/reconcile/orphans.h"
#include "core/reconcile/reconcile.h"
#include "core/reconcile/standby.h"
#include "core/reconcile/status.h"
#include "core/text/sizes.h"
#include "tests/support/controller.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;
using ::testing::HasSubstr;
using ::testing::Not;

class StartUp : public ::testing::Test {
 protected:
  StartUp() {
    set_available(115);
    model.set_weight_bytes(80 * kGiB);
    model.set_largest_safetensors_bytes(5 * kGiB);
  }

  void set_available(uint64_t gibibytes) {
    for (auto& [id, view] : cluster.nodes) {
      view.report.mutable_health()->set_memory_total_bytes(120 * kGiB);
      view.report.mutable_health()->set_memory_available_bytes(gibibytes * kGiB);
    }
  }

  void run(const std::string& name, const std::string& flags, const std::string& more = "") {
    v1::DeployRequest request;
    request.set_name(name);
    request.mutable_bundle()->add_recipe()->set_text(
        fmt::format("container: image\ncommand: vllm serve m -tp 2 --port {} {}\n{}", 8000 + name.size(), flags, more));
    must(controller.loop->apply(must(run_deployment(cluster, controller, request))));
    obey();
  }

  v1::RankReport answer(const v1::RankOrder& order) const {
    constexpr std::array kPhases{v1::RankReport::PREPARED, v1::RankReport::READY, v1::RankReport::ENDED,
                                 v1::RankReport::REMOVED};
    v1::RankReport report;
    report.set_attempt(order.attempt());
    report.set_phase(kPhases.at(order.goal()));
    report.set_group(order.group());
    report.set_workload("a");
    report.set_standby(order.spec().standby());
    report.set_engine_version(version);
    *report.mutable_model() = model;
    if (!order.release().has_preload()) return report;
    report.mutable_parking()->set_state(parking);
    report.mutable_parking()->set_memory_bytes(kGiB);
    v1::Finding& finding = *report.mutable_log()->add_findings();
    finding.set_subject(kStartSubject);
    finding.set_value(kFastStart);
    return report;
  }

  // The nodes carry out every order at once.
  void obey() {
    for (int round = 0; round < 12; ++round) {
      for (auto& [id, view] : cluster.nodes) {
        const v1::DesiredState desired = desired_state(id, cluster);
        view.report.clear_ranks();
        for (const v1::RankOrder& order : desired.orders()) *view.report.add_ranks() = answer(order);
      }
      controller.loop->settle();
    }
  }

  const v1::Group& target(const std::string& name = "a") const { return *must(find_target(cluster, name)); }
  v1::Release release(const char* node = "spark-1") const { return desired_state(node, cluster).orders(0).release(); }

  MemoryController controller{cluster_of(2)};
  Cluster& cluster = controller.cluster;
  std::string version = "0.30.0";
  v1::ModelFacts model;
  v1::Parking::State parking = v1::Parking::PARKED;
};

constexpr const char* kSmall = "--gpu-memory-utilization 0.5";

TEST_F(StartUp, TheEagerLoaderIsForTheVersionsThatNeedItAndForEveryRank) {
  for (const auto& [given, eager] : std::map<std::string, bool>{{"0.10.1", false},
                                                                {"0.10.2", true},
                                                                {"0.33.1rc1.dev4+g1a", true},
                                                                {"0.34.0rc1", false},
                                                                {"0.1.dev1", false}}) {
    version = given;
    run("a", kSmall + (" --served-model-name v" + given) + " | cat");
    for (const char* node : {"spark-1", "spark-2"})
      EXPECT_EQ(contains(release(node).command(), " --safetensors-load-strategy eager | cat"), eager) << given;
  }
}

TEST_F(StartUp, ARecipesOwnLoaderStays) {
  for (const char* flags : {"--load-format instanttensor", "--load_format=auto", "--safetensors-load-strategy lazy",
                            "--model-loader-extra-config.enable_multithread_load=true", "--config a.yaml", "$EXTRA"}) {
    run("a", fmt::format("{} {}", kSmall, flags), "env: {EXTRA: --load-format runai_streamer}");
    EXPECT_THAT(release().command(), Not(HasSubstr("eager"))) << flags;
  }
}

TEST_F(StartUp, TheLoaderMustFitAndIsChosenOnlyOnce) {
  model.set_largest_safetensors_bytes(26 * kGiB);
  run("a", kSmall);
  EXPECT_THAT(target().outcome().loader().reason(), HasSubstr("78.0 GiB beside the weights, which spark-1 cannot"));
  model.set_largest_safetensors_bytes(24 * kGiB);
  must(controller.loop->apply(must(restart_deployment(cluster, controller, "a", false))));
  obey();
  EXPECT_FALSE(target().attempt().uses_loader());
  run("a", kSmall + std::string(" --seed 1"));
  EXPECT_TRUE(target().attempt().uses_loader());
  model.set_has_e8m0_scales(true);
  run("a", kSmall + std::string(" --seed 2"));
  EXPECT_FALSE(target().attempt().uses_loader());
}

TEST_F(StartUp, OldVersionsOnSeveralRanksStartWithoutAutotuneResults) {
  const auto forgets = [&] {
    return std::ranges::count(release("spark-2").env(), "VLLM_FLASHINFER_AUTOTUNE_CACHE_DIR", &v1::Variable::name);
  };
  run("a", kSmall, "sparkd: {fast_start: false}");
  EXPECT_EQ(forgets(), 1);
  version = "0.32.0";
  run("a", kSmall);
  EXPECT_EQ(forgets(), 0);
}

TEST_F(StartUp, ARestartKeepsTheCommandAndEveryVariable) {
  run("a", kSmall);
  const auto key = [&] {
    std::string text = release().command() + release().cached_command();
    const v1::RankPlan& rank = target().attempt().plan().ranks(0);
    for (const auto* env : {&rank.spec().env(), &rank.release().env()}) {
      for (const v1::Variable& it : *env) text += fmt::format("\n{}={}", it.name(), it.value());
    }
    return text;
  };
  const std::string first = key();
  const std::string standby = target().standby().attempt().id();
  must(controller.loop->apply(must(restart_deployment(cluster, controller, "a", false))));
  obey();
  EXPECT_EQ(target().attempt().id(), standby);
  EXPECT_EQ(key(), first);
}

TEST_F(StartUp, TheOldRevisionServesUntilTheNewOneIsParked) {
  run("a", kSmall);
  parking = v1::Parking::IMPORTING;
  run("a", kSmall + std::string(" --seed 1"));
  EXPECT_NE(find_group(cluster.workloads.at("a"), v1::Group::PREDECESSOR), nullptr);
  parking = v1::Parking::ENDED;
  obey();
  EXPECT_EQ(target().attempt().stage(), v1::Attempt::READY);
}

TEST_F(StartUp, ARecipeThatFitsWithoutAStandbyStillFits) {
  run("a", "--gpu-memory-utilization 0.4");
  set_available(65);
  run("bb", "--gpu-memory-utilization 0.4");
  EXPECT_TRUE(has_live_standby(target()));
  must(controller.loop->apply(must(remove_deployment(cluster, "bb"))));
  obey();

  // The engine asks for 66 GiB, which there are only with the standby's.
  const std::string standby = target().standby().attempt().id();
  run("bb", "--gpu-memory-utilization 0.55");
  EXPECT_EQ(target("bb").attempt().stage(), v1::Attempt::READY);
  EXPECT_NE(target().standby().attempt().id(), standby);
}

TEST_F(StartUp, ARestoredControllerLeavesAStandbyThatNowServesAndRemovesOneThatItDoesNotKnow) {
  run("a", kSmall);
  const v1::Workload backup = cluster.workloads.at("a");
  must(controller.loop->apply(must(restart_deployment(cluster, controller, "a", false))));
  obey();
  const std::string serving = target().attempt().id();
  const std::string unknown = target().standby().attempt().id();
  cluster.workloads["a"] = backup;
  stop_group(*cluster.workloads["a"].mutable_groups(0));
  controller.loop->settle();
  const auto orders = desired_state("spark-1", cluster).orders();
  EXPECT_EQ(std::ranges::count(orders, serving, &v1::RankOrder::attempt), 0);
  const auto removal = std::ranges::find(orders, unknown, &v1::RankOrder::attempt);
  ASSERT_NE(removal, orders.end());
  EXPECT_EQ(removal->goal(), v1::RankOrder::REMOVE);
  const std::vector<v1::Group> orphans = find_orphans(cluster, v1::RankReport::ENDED).at("a");
  ASSERT_EQ(orphans.size(), 1);
  EXPECT_EQ(orphans[0].attempt().id(), serving);
}

std::string times_text(const v1::PhaseTimes& times) {
  Strings parts;
  for (const v1::PhaseTimes::Entry& it : times.entries())
    parts.push_back(fmt::format("{} {}", name_of(it.phase()), it.ms()));
  return join(parts, ", ");
}

// A start on two nodes that begins at 1000, is released at 1100 and is ready at 2000.
struct TimedStart {
  TimedStart() {
    for (const int64_t unix_ms : {1000, 1100, 2000}) group.mutable_attempt()->add_stage_unix_ms(unix_ms);
    group.mutable_attempt()->mutable_plan()->set_first_phase(v1::IMPORTS);
    for (auto& [id, view] : cluster.nodes) {
      group.add_nodes(id);
      reports.push_back(view.report.add_ranks());
    }
  }

  Cluster cluster = cluster_of(2);
  v1::Group group;
  std::vector<v1::RankReport*> reports;
};

TEST(Ledger, NamesWhatAWaitingRankWaitsForAndAllowsForTheNodesClocks) {
  TimedStart start;
  start.group.mutable_attempt()->mutable_probe();
  for (const auto& [rank, skew] : {std::pair(0, 0), {1, 50'000}}) {
    v1::RankReport& report = *start.reports[rank];
    add_mark(*report.mutable_marks(), rank == 0 ? v1::MODS : v1::COPY, skew + 1000);
    add_mark(*report.mutable_marks(), v1::WAITING, skew + (rank == 0 ? 1010 : 1090));
    report.set_released_unix_ms(skew + 1100);
    report.mutable_log()->set_nccl_unix_ms(skew + 1150);
    add_mark(*report.mutable_log()->mutable_marks(), v1::WEIGHTS, skew + 1400);
  }
  const v1::Ledger ledger = ledger_of(start.cluster, start.group, 0);
  EXPECT_EQ(times_text(ledger.whole()), "waiting 10, copy 80, mods 10, probe 50, imports 250, weights 600");
  EXPECT_EQ(times_text(ledger.ranks(0)), "waiting 90, mods 10, probe 50, imports 250, weights 600");

  start.group.mutable_attempt()->mutable_stage_unix_ms()->RemoveLast();
  const v1::PhaseTimes so_far = ledger_of(start.cluster, start.group, 1500).whole();
  EXPECT_EQ(so_far.last(), v1::WEIGHTS);
  EXPECT_DOUBLE_EQ(seconds_left(so_far, ledger.whole()), 0.5);
}

TEST(Ledger, AddsUpWhateverTheMarksAre) {
  std::mt19937_64 random(first_seed());
  const auto any_time = [&] { return static_cast<int64_t>(random() % 3000); };
  for (int round = 0; round < 500; ++round) {
    TimedStart start;
    for (v1::RankReport* report : start.reports) {
      report->set_released_unix_ms(any_time());
      for (uint64_t count = random() % 12; count > 0; --count) {
        v1::PhaseMark& mark = *(count % 2 == 0 ? report->add_marks() : report->mutable_log()->add_marks());
        mark.set_phase(static_cast<v1::StartPhase>(random() % v1::UNRECORDED));
        mark.set_unix_ms(any_time());
      }
    }
    const v1::Ledger ledger = ledger_of(start.cluster, start.group, 0);
    for (const v1::PhaseTimes& times : {ledger.whole(), ledger.ranks(0), ledger.ranks(1)}) {
      ASSERT_EQ(total_ms(times), 1000);
      ASSERT_TRUE(std::ranges::all_of(times.entries(), [](const auto& it) { return it.ms() > 0; }));
    }
  }
}

TEST(Ledger, AStartThatWasStoredWithoutOneAddsUpToo) {
  v1::Workload workload;
  workload.set_last_start_seconds(61.5);
  EXPECT_EQ(times_text(last_start_of(workload).whole()), "unrecorded 61500");
}

std::string phases_in(const Engine& engine, const Strings& lines) {
  const LogRules rules = engine.traits.log_rules();
  LogReader reader({rules.begin(), rules.end()});
  for (const std::string& line : lines) reader.read(line);
  Strings names;
  for (const v1::PhaseMark& mark : reader.summary().marks()) names.push_back(name_of(mark.phase()));
  return join(names, " ");
}

// The lines follow the format strings of vLLM 0.36, SGLang 1.0.1 and llama.cpp of December 2026.
TEST(Ledger, KnowsTheLogsOfCurrentEngines) {
  EXPECT_EQ(phases_in(vllm(), {"Initializing a V1 LLM engine (v0.36.0)", "world_size=2 rank=1 local_rank=0",
                               "Loading model from scratch...", "Model loading took 40.1 GiB memory and 9.1 seconds",
                               "[backbone] Starting torch.compile", "torch.compile took 3.10 s in total",
                               "Running FlashInfer autotune with 8192 tokens and token buckets (1, 2).",
                               "[Autotuner]: Autotuning process ends", "Capturing CUDA graphs (FULL):  40%|##  | 2/5",
                               "init engine (profile, create kv cache, warmup model) took 9.00 s"}),
            "rendezvous weights profile compile profile autotune graphs first_reply");
  EXPECT_EQ(phases_in(sglang(), {"[TP0] Init parallel begin.", "[TP0] Load weight begin. avail mem=112.40 GB",
                                 "[TP0] Load weight end. elapsed=9.00 s", "Running FlashInfer autotune with cache: a",
                                 "Capturing prefill shape (num_tokens=512 avail_mem=17.20 GB):  40%|##  | 2/5",
                                 "INFO:     Uvicorn running on http://0.0.0.0:30000"}),
            "rendezvous weights profile autotune graphs first_reply");
  EXPECT_EQ(
      phases_in(llama_cpp(), {"srv    load_model: loading model 'a.gguf'",
                              "srv    load_model: initializing, n_slots = 4, n_ctx_slot = 8192, kv_unified = 'true'"}),
      "weights first_reply");
}

}  // namespace
}  // namespace sparkd::test
