#include "core/model/secrets.h"
#include "tests/support/plans.h"

namespace sparkd::test {
namespace {

using namespace core;
using ::testing::Not;

Strings commands(const Request& request) {
  Strings all;
  const v1::Plan plan = request.plan();
  for (const v1::RankPlan& rank : plan.ranks()) all.push_back(rank.release().command());
  return all;
}

constexpr const char* kNamesRay = "command: vllm serve m -tp 2 --distributed-executor-backend=ray\n";

TEST(Vllm, GeneratesItsCommandFromDefaults) {
  const Request request(R"(
model: org/m
defaults:
  enable_prefix_caching: no
  enforce_eager: on
  trust_remote_code: false
  served_model_name: [a, b]
  speculative_config: {method: mtp, n: 3, deep: {x: true}}
  hf_overrides: "'{\"a\": {seed}}'"
  seed: 010
)");
  EXPECT_EQ(request.command(),
            "vllm serve org/m --no-enable-prefix-caching --enforce-eager --gpu-memory-utilization 0.8 --hf-overrides "
            "'{\"a\": 8}' "
            "--host 0.0.0.0 --port 8000 --seed 8 --served-model-name a b "
            R"(--speculative-config '{"method":"mtp","n":3,"deep":{"x":true}}')");
  EXPECT_THAT(request.warnings(), IsEmpty());
  EXPECT_THAT(request.launch().sandbox().image(), HasSubstr("dgx-vllm-eugr-nightly"));
}

TEST(Vllm, DataParallelRanksAreOneGroupBehindOneEndpoint) {
  const Request request("command: vllm serve m -tp 2 -dp 2");
  EXPECT_THAT(commands(request).at(3), HasSubstr("-dp 2 --nnodes 4 --node-rank 3 --master-addr 192.168.100.1"));
  EXPECT_THAT(request.plan().other_endpoints(), IsEmpty());
}

TEST(Vllm, AHeadlessRankGetsOnlyWhatVllmTakesThere) {
  EXPECT_THAT(commands(Request("command: vllm serve m -tp 2 --api-server-count 4")),
              ElementsAre(HasSubstr("--api-server-count 4"), Not(HasSubstr("--api-server-count"))));
  EXPECT_THAT(
      commands(Request("command: python3 -m vllm.entrypoints.openai.api_server --model m -tp 2")),
      ElementsAre(HasSubstr("openai.api_server --model m"), HasSubstr("-m vllm.entrypoints.cli.main serve --model m")));
  EXPECT_EQ(Request("command: vllm serve m -tp 2 -pcp 2").launch().node_count(), 4);
  EXPECT_EQ(Request("command: vllm serve m -pcp 2\nsolo_only: true").launch().node_count(), 1);
}

TEST(Vllm, GetsNoExpandableSegmentsWhereItRefusesThem) {
  const auto has_them = [](const std::string& flags) {
    return environment_of(Request("command: vllm serve m " + flags).plan().ranks(0))
        .contains("PYTORCH_CUDA_ALLOC_CONF");
  };
  EXPECT_TRUE(has_them("--kv-cache-dtype fp8"));
  for (const char* flags : {"--kv-offloading-size 8", "--kv_transfer_config.kv_role kv_both", "--enable-sleep-mode"})
    EXPECT_FALSE(has_them(flags)) << flags;
}

TEST(Vllm, AnOverrideBeatsShortAndDottedFlags) {
  Request request("command: vllm serve m -ep -cc.mode=3 --compilation-config.level 2 --seed 1");
  EXPECT_EQ(request.set("enable_expert_parallel", "false").set("compilation_config", "0").command(),
            "vllm serve m --seed 1 --compilation-config 0");
}

TEST(Vllm, WhatWouldHideItFromTheProbeIsToldBeforeTheStart) {
  EXPECT_THAT(Request("command: vllm serve m --ssl-certfile c").error(), HasSubstr("--gateway-cert"));
  EXPECT_THAT(Request("command: vllm serve m").args({"--uds", "s"}).error(), HasSubstr("plain HTTP"));
  const Request from_file("command: vllm serve m --config c.yaml");
  EXPECT_THAT(from_file.command(), HasSubstr("--port 8000"));
  EXPECT_THAT(from_file.warnings(), ElementsAre(HasSubstr("--config")));
}

TEST(Vllm, ReplicasOnRayNeedRayAndMaySpanNodes) {
  const auto plan = [](const std::string& flags) {
    return Request("runtime: vllm\ncommand: vllm serve m " + flags).plan();
  };
  EXPECT_EQ(environment_of(plan("-dp 2 -tp 2 -dpb ray").ranks(0)).at("VLLM_RAY_DP_PACK_STRATEGY"), "span");
  EXPECT_FALSE(environment_of(plan("-dp 2 -dpb ray").ranks(0)).contains("VLLM_RAY_DP_PACK_STRATEGY"));
  EXPECT_EQ(Request("command: vllm serve m -dp 2").set("data_parallel_backend", "ray").launch().engine(), "vllm-ray");
  Request native("command: vllm serve m -dp 2 -dpb ray");
  native.options().set_ray(false);
  EXPECT_THAT(native.command(), Not(HasSubstr("ray")));
}

TEST(Vllm, RayIsChosenByDialectAndFlags) {
  const auto engine = [](const std::string& recipe, std::optional<bool> flag = {}) {
    Request request(recipe);
    if (flag) request.options().set_ray(*flag);
    return request.launch().engine();
  };
  const std::string one = "recipe_version: 1\n";
  EXPECT_EQ(engine(kNamesRay), "vllm-ray");
  EXPECT_EQ(engine(kNamesRay, false), "vllm");
  EXPECT_EQ(engine(one + kNamesRay), "vllm");
  EXPECT_EQ(engine(one + kNamesRay, true), "vllm-ray");
  EXPECT_EQ(engine(one + "runtime: vllm\n" + kNamesRay), "vllm-ray");
  EXPECT_EQ(engine("model: m\ndefaults: {distributed_executor_backend: RAY}"), "vllm-ray");
  EXPECT_EQ(engine("command: 'vllm serve m # --distributed-executor-backend ray'"), "vllm");
  EXPECT_EQ(Request(one + kNamesRay).command(), "vllm serve m -tp 2");
  EXPECT_THAT(Request(one + kNamesRay).launch().engine_reason(), HasSubstr("version 1"));
  EXPECT_EQ(Request(kNamesRay).set("distributed_executor_backend", "mp").launch().engine(), "vllm");
}

TEST(Vllm, EachRayNodeKeepsItsOwnNetworkVariables) {
  const v1::Plan plan = Request(std::string(kNamesRay) + "env: {MINE: '{launch.node_rank}', SAME: 1}").plan();
  const v1::Release& head = plan.ranks(0).release();
  EXPECT_EQ(head.command(), "vllm serve m -tp 2 --distributed-executor-backend ray");
  EXPECT_THAT(head.prelude(0), AllOf(HasSubstr("\"VLLM_HOST_IP\""), HasSubstr("\"NCCL_IB_HCA\""), HasSubstr("\"MINE\""),
                                     Not(HasSubstr("SAME"))));
  EXPECT_THAT(head.prelude(1), HasSubstr("ray start --head --port 29501 --node-ip-address 192.168.100.1"));
  EXPECT_THAT(head.prelude(2), AllOf(HasSubstr("-ge 2 ]; do"), Not(HasSubstr("(("))));
  EXPECT_THAT(plan.ranks(1).release().prelude(), ElementsAre(HasSubstr("needs bash")));
  EXPECT_THAT(plan.ranks(1).release().command(),
              HasSubstr("ray start --block --address=192.168.100.1:29501 --node-ip-address 192.168.100.2"));
  EXPECT_EQ(environment_of(plan.ranks(1))["RAY_AUTH_TOKEN"], "the-token");
  EXPECT_THAT(masked(plan).DebugString(), Not(HasSubstr("the-token")));
}

TEST(Sglang, TranslatesKeysAndJoinsRanks) {
  EXPECT_EQ(commands(Request("runtime: sglang\nmodel: org/m\ndefaults: {tensor_parallel: 2, max_model_len: 9, "
                             "trust_remote_code: yes}"))
                .at(1),
            "sglang serve --model-path org/m --mem-fraction-static 0.8 --host 0.0.0.0 --context-length 9 --port 30000 "
            "--tp-size 2 "
            "--trust-remote-code --enable-metrics --dist-init-addr 192.168.100.1:29501 --nnodes 2 --node-rank 1");
}

TEST(Sglang, DataParallelismMakesReplicasUnlessItIsAttention) {
  const std::string command = "command: python3 -m sglang.launch_server --host 0.0.0.0 --tp 2 --dp-size 2";
  EXPECT_THAT(commands(Request(command + " --enable-dp-attention")),
              ElementsAre(HasSubstr("--dp-size 2"), HasSubstr("--node-rank 1")));
  const v1::Plan plan = Request(command).plan();
  EXPECT_EQ(plan.ranks(3).release().command(),
            "python3 -m sglang.launch_server --host 0.0.0.0 --tp 2 --enable-metrics --dist-init-addr "
            "192.168.100.3:29501 --nnodes 2 "
            "--node-rank 1");
  EXPECT_THAT(plan.other_endpoints(), ElementsAre("http://192.0.2.3:30000"));
  EXPECT_TRUE(plan.ranks(2).release().has_probe());
}

TEST(LlamaCpp, UsesTheCachedFileAndItsProjector) {
  const Request request(
      "runtime: llama-cpp\nmodel: org/m-GGUF:Q4_K_M\nmmproj: BF16\ndefaults: {max_model_len: 9, flash_attn: true, "
      "webui: false, mmap: true}");
  const v1::RankPlan rank = request.plan().ranks(0);
  const std::string flags = "--ctx-size 9 --flash-attn on --host 0.0.0.0 --port 8080 --no-webui";
  EXPECT_EQ(rank.release().command(), "llama-server -hf org/m-GGUF:Q4_K_M " + flags);
  EXPECT_EQ(rank.release().cached_command(),
            "llama-server --alias org/m-GGUF:Q4_K_M " + flags +
                R"( -m "$SPARKD_MODEL_FILE" ${SPARKD_MODEL_PROJECTOR:+--mmproj "$SPARKD_MODEL_PROJECTOR"})");
  EXPECT_EQ(rank.spec().models(0).quantization(), "Q4_K_M");
  EXPECT_EQ(rank.spec().models(0).projector(), "BF16");
  EXPECT_FALSE(rank.spec().models(0).required());
  EXPECT_THAT(request.warnings(), IsEmpty());
  EXPECT_TRUE(Request("model: org/m:Q8_0\ncommand: llama-server -m {model}").launch().models(0).required());
  EXPECT_THAT(Request("model: org/m\nmmproj: off\ncommand: llama-server -hf {model}").command(),
              HasSubstr("--no-mmproj"));
}

TEST(LlamaCpp, OtherNodesAreRpcWorkersThatNeedNoModel) {
  const v1::Plan plan =
      Request("model: /models/m.gguf\ncommand: llama-server -m {model} -ngl 99").set("tensor_parallel", "3").plan();
  EXPECT_EQ(plan.ranks(0).release().command(),
            "llama-server -m /models/m.gguf -ngl 99 --rpc 192.168.100.2:50052,192.168.100.3:50052");
  EXPECT_THAT(plan.ranks(2).release().command(), HasSubstr("rpc-server)\" --host 192.168.100.3 --port 50052"));
  EXPECT_THAT(plan.ranks(0).spec().required_paths(), ElementsAre("/models/m.gguf"));
  EXPECT_THAT(plan.ranks(1).spec().sandbox().mounts(), IsEmpty());
}

TEST(Atlas, CountsExpertRanksAndSpellsItsBooleans) {
  const Strings all =
      commands(Request("runtime: atlas\nmodel: org/m\ndefaults: {ep_size: 2, exact_verify: false, speculative: true, "
                       "max_model_len: 9}"));
  EXPECT_THAT(
      all,
      ElementsAre(
          HasSubstr("--port 8000"),
          "spark serve org/m --ep-size 2 --exact-verify false --host 0.0.0.0 --max-seq-len 9 --port 0 --speculative "
          "--rank 1 --world-size 2 --master-addr 192.168.100.1 --master-port 29501"));
  EXPECT_EQ(Request("runtime: atlas\ncommand: spark serve m --tp-size 2 --ep-size 2").launch().node_count(), 2);
}

TEST(Trtllm, WritesItsExtraOptions) {
  Request request(
      "runtime: trtllm\nmodel: org/m\ndefaults: {max_model_len: 9, kv_cache_dtype: fp8, kv_cache_enable_block_reuse: "
      "no}");
  EXPECT_THAT(
      request.command(),
      HasSubstr(
          "trtllm-serve org/m --host 0.0.0.0 --max_seq_len 9 --port 8000 --backend pytorch --extra_llm_api_options "));
  EXPECT_THAT(request.launch().prelude(),
              ElementsAre(HasSubstr(R"({"kv_cache_config":{"dtype":"fp8","enable_block_reuse":false}})")));
  EXPECT_THAT(request.set("kv_cache_free_gpu_memory_fraction", "0.5").launch().prelude(),
              ElementsAre(HasSubstr(R"("free_gpu_memory_fraction":0.5)")));
}

TEST(Trtllm, RunsUnderMpirunOnItsFirstRankAlone) {
  const v1::Plan plan = Request("command: cd /x && A=1 trtllm-serve org/m --tensor_parallel_size 2 --ep_size 2").plan();
  ASSERT_EQ(plan.ranks_size(), 2);
  EXPECT_THAT(
      plan.ranks(0).release().command(),
      HasSubstr("A=1 mpirun -np 2 --bind-to none trtllm-llmapi-launch trtllm-serve org/m --tensor_parallel_size 2"));
  EXPECT_THAT(plan.ranks(0).release().prelude(), Contains(HasSubstr(" 192.168.100.1 192.168.100.2 > ")));
  EXPECT_EQ(plan.ranks(1).release().command(), "\"$SPARKD_DIR\"/entry mpi-wait 192.168.100.2");
  EXPECT_EQ(environment_of(plan.ranks(1)).at("OMPI_MCA_btl_tcp_if_include"), "192.168.100.0/24");
  EXPECT_THAT(plan.ranks(1).spec().DebugString(), Not(HasSubstr("SPARKD_MPI_TOKEN")));
  EXPECT_EQ(Request("command: trtllm-serve m --tp_size 2 --pp_size 2 --cp_size 2").launch().node_count(), 8);
  EXPECT_THAT(Request("command: mpirun trtllm-llmapi-launch trtllm-serve m --tp_size 2").command(),
              ::testing::StartsWith("mpirun trtllm-llmapi-launch trtllm-serve m"));
}

TEST(Generic, AddsNothingAndFindsThePort) {
  const v1::Plan plan = Request(
                            "runtime: generic\ncontainer: i\ndefaults: {port: 9000, host: 0.0.0.0}\nenv: {P: "
                            "'{config.port}'}\ncommand: ./server")
                            .plan();
  EXPECT_EQ(plan.ranks(0).release().command(), "./server");
  EXPECT_EQ(plan.endpoint(), "http://192.0.2.1:9000");
  EXPECT_THAT(Request("runtime: sglng\nmodel: m").error(),
              HasSubstr("r.yaml:1: sparkd has no runtime `sglng`; did you mean `sglang`?"));
}

TEST(Generic, OllamaListensWhereItsVariableSays) {
  EXPECT_EQ(environment_of(
                Request("runtime: generic\ncommand: ollama serve").set("port", "9").plan().ranks(0))["OLLAMA_HOST"],
            "127.0.0.1:9");
  EXPECT_EQ(Request("env: {OLLAMA_HOST: '0.0.0.0:8'}\ncommand: ollama serve").plan().endpoint(), "http://192.0.2.1:8");
}

}  // namespace
}  // namespace sparkd::test
