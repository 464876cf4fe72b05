// Checks that sparkd agrees with the sources of the engines and of the Hub's client.
#include <gmock/gmock.h>

#include "core/assets/selection.h"
#include "core/lifecycle/log_reader.h"
#include "core/model/secrets.h"
#include "core/reconcile/intent.h"
#include "tests/support/cluster.h"
#include "tests/support/plans.h"

namespace sparkd::test {
namespace {

using namespace core;
using ::testing::IsSupersetOf;
using ::testing::Pair;

Request command_of(const std::string& command) {
  return Request("container: x\ncommand: |\n  " + command);
}

TEST(Abbreviations, CountAsTheFlagsThatPythonTakesThemFor) {
  for (const char* command :
       {"vllm serve m --tensor-parallel 2", "vllm serve m --tensor_parallel=2", "vllm serve m --pipeline 2",
        "sglang serve --model-path m --tensor-parallel 2", "sglang serve --model-path m --pp 2"})
    EXPECT_EQ(command_of(command).launch().node_count(), 2U) << command;
  EXPECT_EQ(command_of("vllm serve m --por 9000").launch().port(), 9000U);
  EXPECT_EQ(command_of("sglang serve --model-path m --mem-fraction 0.5").plan().demand().fraction(), 0.5);
  EXPECT_EQ(command_of("vllm serve m --tensor-parallel 2").set("tensor_parallel", "1").launch().node_count(), 1U);
  EXPECT_THAT(command_of("vllm serve m").args({"--tensor-par", "2"}).command(), HasSubstr("--tensor-par 2"));
  EXPECT_THAT(masked(command_of("vllm serve m --api-k sesame").launch()).command(), Not(HasSubstr("sesame")));
  EXPECT_EQ(command_of("vllm serve m --tensor-parallel-size-x 2").launch().node_count(), 1U);
}

TEST(LlamaCpp, ItsLoadModeGoesByVariablesThatEveryBuildAccepts) {
  const auto rank_of = [](const Request& request) { return request.plan().ranks(0); };
  const std::string recipe = "runtime: llama-cpp\nmodel: org/name:Q4";
  EXPECT_THAT(rank_of(Request(recipe).set("mlock", "true")).release().command(), Not(HasSubstr("--no-mmap")));
  EXPECT_THAT(rank_of(Request(recipe).set("mlock", "true")).release().command(), Not(HasSubstr("--mlock")));
  EXPECT_THAT(environment_of(rank_of(Request(recipe))),
              IsSupersetOf({Pair("LLAMA_ARG_MMAP", "0"), Pair("LLAMA_ARG_LOAD_MODE", "none")}));
  EXPECT_THAT(environment_of(rank_of(Request(recipe).set("mmap", "true"))),
              Contains(Pair("LLAMA_ARG_LOAD_MODE", "mmap")));
  EXPECT_FALSE(environment_of(rank_of(Request(recipe).args({"--lazy-mode", "on"}))).contains("LLAMA_ARG_LOAD_MODE"));
  EXPECT_THAT(environment_of(rank_of(Request(recipe).set("mlock", "true").args({"--lazy-mode", "off"}))),
              Contains(Pair("LLAMA_ARG_LOAD_MODE", "mlock")));
  EXPECT_EQ(std::ranges::count(Request(recipe).launch().env(), "LLAMA_ARG_LOAD_MODE", &v1::Variable::name), 1)
      << "for export";
}

TEST(Gguf, ADraftIsNeverTheModelAndIsFetchedOnlyForSpeculation) {
  const Strings files{"MTP/a-Q4_K_M.gguf",    "dflash-x-Q4_K_M.gguf", "dspark-x-Q4_K_M.gguf",
                      "eagle3-x-Q4_K_M.gguf", "mtp-x-Q4_K_M.gguf",    "x-MTP-Q4_K_M.gguf"};
  const v1::Model plain = command_of("llama-server -hf org/x:Q4_K_M").launch().models(0);
  EXPECT_EQ(choose_gguf(files, plain).file, "x-MTP-Q4_K_M.gguf");
  EXPECT_EQ(choose_gguf(files, plain).draft, "");
  EXPECT_EQ(choose_gguf({"mtp-x-Q4_K_M.gguf"}, plain).file, "");
  const v1::RankPlan rank = command_of("llama-server -hf org/x:Q4_K_M --spec-type draft-mtp").plan().ranks(0);
  v1::Manifest manifest;
  for (const std::string& path : files) manifest.add_files()->set_path(path);
  Strings wanted;
  for (const v1::File& it : must(select_files(manifest, rank.spec().models(0)))) wanted.push_back(it.path());
  EXPECT_THAT(wanted, ElementsAre("mtp-x-Q4_K_M.gguf", "x-MTP-Q4_K_M.gguf"));
  EXPECT_THAT(rank.release().cached_command(), HasSubstr(R"(-md "$SPARKD_MODEL_DRAFT")"));
}

TEST(Repositories, TokenizersAdaptersAndDraftsAreFetchedToo) {
  const auto repositories = [](const std::string& command) {
    Strings names;
    for (const v1::Launch launch = command_of(command).launch(); const v1::Model& it : launch.models())
      names.push_back(it.repository());
    return names;
  };
  EXPECT_THAT(
      repositories(R"(vllm serve a/m --tokenizer a/t --lora-modules x=a/x '{"name": "y", "path": "a/y"}' z=/z)"),
      ElementsAre("a/m", "a/t", "a/x", "a/y"));
  EXPECT_THAT(repositories("llama-server -hf a/m -hfd a/d:Q8_0"), ElementsAre("a/m", "a/d"));
  EXPECT_THAT(repositories("llama-server -hf a/m:Q8_0 -hfd a/m:Q2_K"), ElementsAre("a/m", "a/m"));
  EXPECT_THAT(repositories(R"(vllm serve a/m --speculative-conf '{"model": "a/d"}')"), ElementsAre("a/m", "a/d"));
  EXPECT_THAT(command_of("vllm serve a/m --tokenizer a/t").launch().models(1).ignore_patterns(),
              Contains("*.safetensors"));
  EXPECT_THAT(command_of("vllm serve a/m --revision v2 --tokenizer a/t").command(),
              HasSubstr("--tokenizer-revision main"));
}

TEST(Snapshot, IsGivenByItsPathUnderTheModelsName) {
  const auto cached = [](const Request& request) { return request.plan().ranks(0).release().cached_command(); };
  EXPECT_EQ(cached(command_of("vllm serve a/m --port 1")),
            R"(vllm serve "$SPARKD_MODEL_PATH" --served-model-name a/m --port 1)");
  EXPECT_EQ(cached(command_of("vllm serve a/m --served-model-name x")),
            R"(vllm serve "$SPARKD_MODEL_PATH" --served-model-name x)");
  EXPECT_THAT(cached(command_of("vllm serve a/m --config c.yaml --revision v1")),
              HasSubstr(R"(--revision "$SPARKD_MODEL_COMMIT")"));
  EXPECT_THAT(cached(Request("container: x\nmodel: a/m\ncommand: vllm serve --seed 2 a/m")),
              HasSubstr("$SPARKD_MODEL_PATH"));
  EXPECT_EQ(cached(command_of("vllm serve a/m --download-dir /elsewhere")), "");
}

TEST(Snapshot, NeverStandsInForWhatTheCommandWouldLoad) {
  for (const char* command : {"vllm serve a/m --config c.yaml", R"(R=$(cat /rev); vllm serve a/m --revision "$R")",
                              "vllm serve a/m --load-format pt"})
    EXPECT_EQ(command_of(command).plan().ranks(0).release().cached_command(), "") << command;
  const Request variant("container: x\nmodel: a/m\ncommand: vllm serve a/m-FP8");
  EXPECT_EQ(variant.launch().models(0).repository(), "a/m-FP8");
  const Request other("container: x\nmodel: a/m\ncommand: vllm serve b/m");
  EXPECT_EQ(other.plan().ranks(0).release().cached_command(), "");
  EXPECT_TRUE(command_of("sglang serve --model-path a/m --load-format mistral").launch().models(0).consolidated());
  EXPECT_THAT(command_of("vllm serve a/m --revision v1 --tokenizer a/t --tokenizer-rev v2").command(),
              Not(HasSubstr("main")));
}

TEST(Sglang, OneThatMayHaveReleasedItsMemoryGetsNoPromptsUnasked) {
  const auto spared = [](const char* command) {
    return command_of(command).plan().ranks(0).release().probe().keeps_last_prompt();
  };
  EXPECT_TRUE(spared("sglang serve --model-path m --enable-memory-saver"));
  EXPECT_FALSE(spared("sglang serve --model-path m"));
}

TEST(Sglang, DpAttentionKeepsItsBlockOfPorts) {
  Cluster cluster = cluster_of(2);
  std::set<uint32_t> ports;
  for (const std::string flags : {"--attn-dp-size 2 --port 1", "--dp 2 --enable-dp-attention --port 2"}) {
    const v1::Launch launch = command_of("sglang serve --model-path m --tp 2 " + flags).launch();
    const Change change = *must(run_workload(cluster, flags.substr(flags.size() - 1), launch, {flags, flags})).change;
    apply(cluster, change);
    const v1::Plan& plan = change.workload.groups(0).attempt().plan();
    EXPECT_EQ(plan.ranks_size(), 2);
    EXPECT_EQ(plan.demand().tensor_parallel(), 0U);
    for (const v1::Port& port : plan.ranks(0).spec().ports()) ports.insert(port.number());
  }
  EXPECT_EQ(ports.size(), 18U);
  EXPECT_THAT(ports, IsSupersetOf({29501U, 29507U, 29514U}));
}

TEST(LogRules, KnowCurrentLines) {
  const auto summary = [](const std::string& command, const char* line) {
    LogReader reader(command_of(command).plan().ranks(0).release().log_rules());
    reader.read(line);
    return reader.summary();
  };
  const std::string sglang = "sglang serve --model-path m";
  EXPECT_EQ(summary("vllm serve m", "INFO [model_runner.py:1] Loading model from scratch...").phase(),
            "loading weights");
  EXPECT_EQ(summary(sglang, "[TP0] Init parallel begin.").phase(), "meeting the other ranks");
  EXPECT_EQ(summary(sglang, "server_args={'port': 1, 'attention_backend': 'triton'}").findings(0).value(), "triton");
}

TEST(Overrides, MatchTheNodesOwnMemory) {
  Request request(
      "container: x\ndefaults: {n: 1}\ncommand: vllm serve m --seed {n}\n"
      "overrides: [{when: {memory_gb: {lt: 100}}, defaults: {n: 2}}]");
  EXPECT_THAT(request.command(), HasSubstr("--seed 1"));
  request.node.set_memory_bytes(uint64_t{59} << 30U);
  EXPECT_THAT(request.command(), HasSubstr("--seed 2"));
}

TEST(Mods, DropCachesIsKnownToDoNothing) {
  Request request = command_of("vllm serve m");
  request.bundle.add_mods()->set_name("drop-caches");
  EXPECT_THAT(request.warnings(), Contains(HasSubstr("drop-model-cache")));
}

}  // namespace
}  // namespace sparkd::test
