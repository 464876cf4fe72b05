#include "core/optimize/plan.h"

#include "core/control/ports.h"
#include "core/optimize/load.h"
#include "core/text/sizes.h"
#include "tests/support/obedient_cluster.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

using namespace core;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

class OptimizationPlan : public ObedientCluster {
 protected:
  OptimizationPlan() {
    asked.set_deployment("m");
    weights.set_bytes(30 * kGiB);
    for (auto& [id, view] : cluster.nodes) view.report.mutable_health()->set_memory_total_bytes(120 * kGiB);
  }

  v1::Optimization plan(const std::string& command, const OwnValues& own = {}) {
    v1::DeployRequest request;
    request.set_name("m");
    request.mutable_bundle()->add_recipe()->set_text("container: i\nenv: {MARK: a}\ncommand: |\n  " + command);
    request.mutable_bundle()->mutable_recipe(0)->set_source("r.yaml");
    order(run_deployment(cluster, controller, request));
    load_all();
    return must(plan_optimization(cluster, controller, asked, own, {}, weights));
  }

  // Each axis as its key and its values, with the present one in brackets and the expected one starred.
  Strings axes(const std::string& command, const OwnValues& own = {}) {
    const v1::Optimization planned = plan(command, own);
    Strings all;
    for (const v1::Axis& axis : planned.axes()) {
      std::string& text = all.emplace_back(axis.key());
      for (uint32_t index = 0; const v1::Axis::Choice& choice : axis.choices()) {
        text += index == axis.present() ? " [" + choice.label() + "]" : " " + choice.label();
        if (index != axis.present() && index == axis.expected()) text += "*";
        ++index;
      }
    }
    return all;
  }

  std::string command_with(const v1::Optimization& planned, const std::string& key, uint32_t choice) {
    Choices choices = present_choices(planned);
    choices.at(std::ranges::find(planned.axes(), key, &v1::Axis::key) - planned.axes().begin()) = choice;
    return must(resolve_request(typical_node(cluster), must(request_with(cluster, planned, choices)))).launch.command();
  }

  v1::Optimization::Request asked;
  v1::WeightFacts weights;
};

TEST_F(OptimizationPlan, TheLoadAndTheModelDecideWhatVllmIsTriedWith) {
  weights.set_has_mtp(true);
  weights.set_has_experts(true);
  weights.set_quantization("nvfp4");
  EXPECT_THAT(
      axes("vllm serve m -tp 2 --max-num-seqs 2 --max-num-batched-tokens 256 --no-enable-prefix-caching "
           "--enforce-eager --gpu-memory-utilization 0.7 --moe-backend marlin --attention-backend flashinfer"),
      ElementsAre("max_num_seqs 1 [2] 4 8*", "enable_prefix_caching [false] true*", "enforce_eager [true] false*",
                  "speculative_config [0] 1 2* 3 4 5 7 10 15", "max_num_batched_tokens [256] 512 1024 2048* 4096 8192",
                  "gpu_memory_utilization [0.7] 0.75 0.8", "tensor_parallel [2] 1",
                  "moe_backend [marlin] flashinfer_cutlass cutlass", "attention_backend [flashinfer] TRITON_ATTN"));
}

TEST_F(OptimizationPlan, ARecipesOwnWayOfDraftingStays) {
  const v1::Optimization planned =
      plan(R"(vllm serve m --speculative-config '{"method":"dflash","model":"a/b","num_speculative_tokens":4}')");
  EXPECT_THAT(command_with(planned, "speculative_config", 2),
              HasSubstr(R"('{"method":"dflash","model":"a/b","num_speculative_tokens":2}')"));
  EXPECT_THAT(command_with(planned, "speculative_config", 0), HasSubstr("--speculative-config None"));
  EXPECT_THAT(axes("vllm serve m --speculative-config \"$DRAFT\""), Not(Contains(StartsWith("speculative_config"))));
}

TEST_F(OptimizationPlan, WhatChangesAnswersOrMayNotFitIsLeftOutUnlessAskedFor) {
  weights.set_bytes(180 * kGiB);
  const std::string command = "vllm serve m -tp 2 --gpu-memory-utilization 0.8";
  for (const char* key : {"kv_cache_dtype", "max_model_len", "tensor_parallel", "gpu_memory_utilization"})
    EXPECT_THAT(axes(command), Not(Contains(StartsWith(key))));
  asked.set_lossy(true);
  EXPECT_THAT(axes(command), Contains("kv_cache_dtype [auto] fp8"));
  asked.set_objective(v1::Optimization::START);
  weights.set_largest_file_bytes(5 * kGiB);
  EXPECT_THAT(axes(command),
              ElementsAre("load_format [auto] instanttensor", "safetensors_load_strategy [lazy] prefetch"));
}

TEST_F(OptimizationPlan, TheOwnersValuesComeFirstAndKeptSettingsNever) {
  for (const char* key : {"--speculative-config", "replicas", "attention-backend", "max_num_batched_tokens"})
    asked.add_keeps(key);
  EXPECT_THAT(axes("vllm serve m -tp 2 --max-num-seqs 2", {{"max-num-seqs", {"2", "3", "3"}}, {"env.A", {"1"}}}),
              ElementsAre("max-num-seqs [2] 3", "env.A [] 1"));
}

TEST_F(OptimizationPlan, OtherEnginesHaveTablesOfTheirOwn) {
  const v1::Optimization llama = plan("llama-server -m /m.gguf -np 2 -c 8192");
  EXPECT_THAT(command_with(llama, "parallel", 2), HasSubstr("-np 8 -c 32768")) << "no slot's context shrinks";
  const v1::Optimization sglang = plan(
      "python3 -m sglang.launch_server --model-path m --speculative-num-steps 3 "
      "--speculative-eagle-topk 1 --speculative-num-draft-tokens 4");
  EXPECT_THAT(command_with(sglang, "speculative_num_steps", 0),
              HasSubstr("steps 1 --speculative-eagle-topk 1 --speculative-num-draft-tokens 2"));
  EXPECT_THAT(axes("trtllm-serve m --max_batch_size 4"), Contains("max_batch_size 1 2 [4] 8*"));
  EXPECT_THAT(axes("./serve.sh"), ElementsAre());
}

v1::RequestEntry request_at(int64_t unix_ms, double seconds, uint64_t prompt = 1000, uint64_t completion = 100) {
  v1::RequestEntry entry;
  entry.set_replica("m");
  entry.set_status(200);
  entry.set_unix_ms(unix_ms);
  entry.set_seconds(seconds);
  entry.mutable_tokens()->set_prompt(prompt);
  entry.mutable_tokens()->set_completion(completion);
  return entry;
}

TEST(OptimizationLoad, ThroughputIsForTheBusyTimesAndLatencyForTheUsualOnes) {
  std::vector<v1::RequestEntry> history;
  history.reserve(38);
  for (int64_t turn = 0; turn < 30; ++turn) history.push_back(request_at(turn * 1000, 1));
  for (int64_t client = 0; client < 6; ++client) history.push_back(request_at(50000 + client, 2));
  for (v1::RequestEntry& it : history) it.set_repeated_ratio(0.4);
  history.push_back(request_at(50000, 2, 99999));
  history.back().set_replica("another");
  history.push_back(request_at(50000, 2, 99999));
  history.back().set_status(500);
  v1::Optimization::Request request;
  const v1::Load busy = must(choose_load(request, history, {"m"}, 8192));
  EXPECT_EQ(std::pair(busy.concurrency(), busy.history_requests()), std::pair(6U, 36U));
  EXPECT_EQ(std::pair(mean_request(busy).prompt_tokens(), mean_request(busy).shared_tokens()), std::pair(1000U, 400U));
  request.set_objective(v1::Optimization::LATENCY);
  const v1::Load usual = must(choose_load(request, history, {"m"}, 8192));
  EXPECT_EQ(std::pair(usual.concurrency(), usual.peak_concurrency()), std::pair(1U, 6U));
  history.resize(kMinHistoryRequests - 1);
  EXPECT_EQ(must(choose_load(request, history, {"m"}, 8192)).profile(), "chat");
}

TEST(OptimizationLoad, EveryRequestFitsTheContext) {
  for_all([] {
    std::vector<v1::RequestEntry> history(*rc::gen::inRange(0, 40));
    for (v1::RequestEntry& it : history) {
      it = request_at(*rc::gen::inRange(0, 9000), *rc::gen::inRange(0, 9), *rc::gen::arbitrary<uint64_t>(),
                      *rc::gen::arbitrary<uint64_t>());
      it.mutable_tokens()->set_cached(*rc::gen::arbitrary<uint64_t>());
    }
    const auto context = *rc::gen::inRange<uint32_t>(64, 1U << 20U);
    const v1::Load load = must(choose_load({}, history, {"m"}, context));
    RC_ASSERT(load.concurrency() >= 1U && load.concurrency() <= load.peak_concurrency());
    for (const v1::Load::Request& it : load.requests())
      RC_ASSERT(it.shared_tokens() <= it.prompt_tokens() && it.reply_tokens() >= 1U &&
                it.prompt_tokens() + it.reply_tokens() < context);
  });
}

}  // namespace
}  // namespace sparkd::test
