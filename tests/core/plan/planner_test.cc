#include "core/model/secrets.h"
#include "core/plan/changes.h"
#include "tests/support/plans.h"

namespace sparkd::test {
namespace {

using namespace core;

std::string recipe(const std::string& command, const std::string& more = "") {
  return fmt::format(
      "model: org/m\ncontainer: image\ndefaults: {{port: 8000, tensor_parallel: 1}}\ncommand: |\n  {}\n{}", command,
      more);
}

Request usual(const std::string& more = "") {
  return Request(recipe("vllm serve {model} --port {port} -tp {tensor_parallel}", more));
}

TEST(Plan, OneRankGetsTheCommandAsWritten) {
  const v1::Plan plan = usual().plan();
  ASSERT_EQ(plan.ranks_size(), 1);
  EXPECT_EQ(plan.ranks(0).release().command(), "vllm serve org/m --port 8000 -tp 1");
  EXPECT_EQ(plan.endpoint(), "http://192.0.2.1:8000");
  EXPECT_FALSE(environment_of(plan.ranks(0)).contains("NCCL_NET"));
}

TEST(Plan, EachRankIsToldItsPlaceAndOnlyTheFirstIsProbed) {
  const v1::Plan plan = usual().set("tensor_parallel", "2").args({"--x", "a b"}).plan();
  const std::string shared = "vllm serve org/m --port 8000 -tp 2 --x 'a b' --nnodes 2 --node-rank ";
  ASSERT_EQ(plan.ranks_size(), 2);
  EXPECT_EQ(plan.ranks(0).release().command(), shared + "0 --master-addr 192.168.100.1 --master-port 29501");
  EXPECT_EQ(plan.ranks(1).release().command(), shared + "1 --master-addr 192.168.100.1 --master-port 29501 --headless");
  EXPECT_TRUE(plan.ranks(0).release().has_probe());
  EXPECT_FALSE(plan.ranks(1).release().has_probe());
}

TEST(Plan, OverridesReachTheEngineWithoutAPlaceholder) {
  const v1::Launch launch = Request(recipe("vllm serve m --port 1 -tp 1"))
                                .set("tensor_parallel", "2")
                                .set("port", "9")
                                .set("max-model-len", "5")
                                .launch();
  EXPECT_EQ(launch.command(), "vllm serve m --port 9 -tp 2 --max-model-len 5");
  EXPECT_EQ(launch.port(), 9);
  EXPECT_EQ(launch.node_count(), 2);
  EXPECT_THAT(must(usual().set("prot", "1").resolve()).warnings, ElementsAre(HasSubstr("did you mean `port`?")));
}

TEST(Plan, CountsNodesFromTheFinishedCommand) {
  EXPECT_EQ(usual().args({"-tp", "2", "--pipeline-parallel-size=3"}).launch().node_count(), 6);
  EXPECT_EQ(Request(recipe("vllm serve m -tp $TP", "env: {TP: 4}")).launch().node_count(), 4);
  EXPECT_THAT(error_of(usual().set("tensor_parallel", "0").resolve()), HasSubstr("from 1 to 256"));
}

TEST(Plan, ARecipesLimitsBendItsOwnNumbersButNotTheUsers) {
  EXPECT_EQ(Request(recipe("vllm serve m -tp 2", "solo_only: true")).launch().command(),
            "vllm serve m -tp 1 --port 8000");
  EXPECT_EQ(usual("cluster_only: true").launch().node_count(), 2);
  EXPECT_THAT(error_of(usual("solo_only: true").set("tensor_parallel", "2").resolve()), HasSubstr("at most 1 node"));
}

TEST(Plan, WarnsOfEachValueThatNothingUses) {
  Request request(
      "defaults:\n  max_modle_len: 1\n  max_num_seqs: 4\n  dtype: auto\n  in_env: 1\nenv: {A: "
      "'{config.in_env}'}\ncommand: vllm serve m --max-num-seqs 8 --dtype auto");
  EXPECT_THAT(
      request.set("nonsense", "1").warnings(),
      ElementsAre(
          "r.yaml:2: `max_modle_len` has no effect: the command has no {max_modle_len}; did you mean `max_model_len`?",
          "r.yaml:3: `max_num_seqs` has no effect: the command has no {max_num_seqs}, and says --max-num-seqs 8",
          "-o nonsense: `nonsense` has no effect: the command has no {nonsense}; put engine flags after `--`"));
}

TEST(Plan, AnOverrideIsNotLostToACommentOrAVariable) {
  Request request(
      "defaults: {max_model_len: 1, seed: 1}\nenv: {S: '{config.seed}'}\ncommand: 'vllm serve m --enforce-eager # "
      "{max_model_len}'");
  EXPECT_EQ(request.set("max_model_len", "9")
                .set("seed", "2")
                .set("enforce_eager", "no")
                .set("tensor-parallel-size", "2")
                .command(),
            "vllm serve m --max-model-len 9 --seed 2 --tensor-parallel-size 2 # 9");
}

TEST(Plan, TheModelAndItsRevisionCanBeOverridden) {
  const std::string pinned = "model: org/a\nmodel_revision: abc\ncommand: vllm serve org/a";
  EXPECT_EQ(Request(pinned).command(), "vllm serve org/a --revision abc");
  EXPECT_EQ(Request(pinned + " --revision old").set("model_revision", "new").command(),
            "vllm serve org/a --revision new");
  EXPECT_EQ(Request(pinned).set("model", "org/b").command(), "vllm serve org/b");
  EXPECT_THAT(Request(pinned).set("model", "org/b").warnings(),
              ElementsAre(HasSubstr("r.yaml:2: `model_revision` is of org/a")));
  EXPECT_THAT(Request("command: ./serve.sh").set("model", "org/b").error(), HasSubstr("cannot tell where"));
}

TEST(Plan, AServedNameStaysText) {
  Request request(
      "defaults: {served_model_name: a}\ncommand: vllm serve m --served-model-name {served_model_name} old --x");
  EXPECT_EQ(request.set("served_model_name", "b;$(id) c").command(),
            "vllm serve m --served-model-name 'b;$(id)' c --x");
}

TEST(Plan, FlagsAttachToTheEnginesStatement) {
  const v1::Plan plan =
      Request(
          recipe(
              "export A=1; which vllm serve\n  vllm serve m -tp 2 \\ \n    --a 2>&1 | tee log # note\n  echo done \\"))
          .args({"--b"})
          .plan();
  EXPECT_THAT(plan.ranks(1).release().command(),
              HasSubstr("which vllm serve\nvllm serve m -tp 2 \\\n  --a --port 8000 --b --nnodes 2 --node-rank 1 "
                        "--master-addr 192.168.100.1 --master-port 29501 --headless 2>&1 | tee log # note\necho done"));
  EXPECT_THAT(Request(recipe("vllm serve m\n    --a")).error(),
              HasSubstr("r.yaml:4, line 2 of the command: a line starts with the flag --a"));
}

TEST(Plan, AVariableComesAfterThoseThatItNames) {
  const v1::RankPlan rank =
      usual("env: {A: $Z/a, Z: $HOME/z, B: 'Bearer $HF_TOKEN', C: $B, D: '${VLLM_HOST_IP}:1', HF_TOKEN: secret, E: ''}")
          .plan()
          .ranks(0);
  const auto names = [](const auto& variables) {
    Strings all;
    for (const v1::Variable& it : variables) {
      if (it.name().size() == 1 || it.name() == "HF_TOKEN" || it.name() == "VLLM_HOST_IP") all.push_back(it.name());
    }
    return all;
  };
  EXPECT_THAT(names(rank.spec().env()), ElementsAre("Z", "A", "E"));
  EXPECT_THAT(names(rank.release().env()), ElementsAre("HF_TOKEN", "B", "C", "VLLM_HOST_IP", "D"));
  EXPECT_THAT(usual().env("SPARKD_DIR", "/x").error(), HasSubstr("keeps it for itself"));
}

TEST(Plan, APlaceholderWithNoValueIsAnErrorOutsideComments) {
  EXPECT_THAT(error_of(Request(recipe("vllm serve {modle}")).resolve()),
              HasSubstr("r.yaml:4, line 1 of the command: {modle} has no value; did you mean {model}?"));
  EXPECT_TRUE(Request(recipe("vllm serve m # {unknown}")).resolve());
}

TEST(Plan, AnErrorNamesTheMisspeltKeyThatMayHaveCausedIt) {
  EXPECT_THAT(error_of(Request("model: m\ndefault: {a: 1}\ncommand: vllm serve m {a}\n").resolve()),
              HasSubstr("r.yaml:2: unknown key `default` has no effect; did you mean `defaults`?"));
}

TEST(Plan, AMemoryFractionIsNoPercentage) {
  EXPECT_THAT(usual().set("gpu_memory_utilization", "80").error(), HasSubstr("--gpu-memory-utilization is `80`"));
  EXPECT_THAT(usual().set("gpu_memory_utilization", "80%").error(), HasSubstr("-o gpu_memory_utilization: "));
  EXPECT_TRUE(usual().set("gpu_memory_utilization", "1").resolve());
}

TEST(Plan, VariablesFollowTheirPrecedence) {
  const v1::Plan plan = usual("env: {NCCL_NET: Socket, PYTHONUNBUFFERED: 0, A: recipe, P: $PATH}")
                            .set("tensor_parallel", "2")
                            .env("A", "$flag")
                            .plan();
  Environment env = environment_of(plan.ranks(1));
  EXPECT_EQ(env["NCCL_NET"], "Socket");
  EXPECT_EQ(env["PYTHONUNBUFFERED"], "0");
  EXPECT_EQ(env["A"], "$flag");
  for (const v1::Variable& variable : plan.ranks(1).spec().env())
    EXPECT_EQ(variable.expand(), variable.name() == "P" || variable.name().ends_with("_CACHE_DIR")) << variable.name();
}

TEST(Plan, WarnsOfAnInterfaceThatANodeLacks) {
  EXPECT_THAT(usual("env: {NCCL_IB_HCA: '=rocep1s0f0:1,mlx5_0'}").plan().warnings(),
              ElementsAre(HasSubstr("names mlx5_0, which spark-1 lacks")));
}

TEST(Plan, TunedFilesAreExposedUnlessTheRecipeHasItsOwnFolder) {
  Request request = usual();
  request.tuned.emplace_back().set_name("E=1.json");
  EXPECT_EQ(environment_of(request.plan().ranks(0))["VLLM_TUNED_CONFIG_FOLDER"], "$SPARKD_DIR/tuned");
  EXPECT_EQ(request.plan().ranks(0).spec().files(0).name(), "tuned/E=1.json");
  request.env("VLLM_TUNED_CONFIG_FOLDER", "/own");
  EXPECT_EQ(environment_of(request.plan().ranks(0))["VLLM_TUNED_CONFIG_FOLDER"], "/own");
  EXPECT_THAT(must(request.resolve()).warnings, ElementsAre(HasSubstr("are not used")));
}

TEST(Secrets, TravelOnlyInTheReleaseAndAreMaskedEverywhere) {
  const v1::Plan plan =
      Request(recipe("MY_PASSWORD=hunter2 vllm serve m --api-key=key-one --max-num-batched-tokens 8192",
                     "env: {HF_TOKEN: hf_abc, MAX_TOKENS: 4096}"))
          .plan();
  EXPECT_EQ(plan.ranks(0).release().probe().bearer_token(), "key-one");
  EXPECT_THAT(plan.ranks(0).spec().DebugString(), AllOf(Not(HasSubstr("hf_abc")), HasSubstr("4096")));
  EXPECT_THAT(masked(plan).DebugString(),
              AllOf(Not(HasSubstr("hf_abc")), Not(HasSubstr("key-one")), Not(HasSubstr("hunter2")), HasSubstr("8192")));
  EXPECT_EQ(Masker(plan)(std::string("['key-one'] hf_abc hunter2 4096")), "['***'] *** *** 4096");
}

TEST(Changes, NameWhatDiffersAndNoSecret) {
  const v1::Launch before = usual().env("HF_TOKEN", "old-secret").args({"--a", "--b=1"}).launch();
  EXPECT_THAT(describe_changes(before, before), IsEmpty());
  EXPECT_THAT(describe_changes(before, usual().env("HF_TOKEN", "old-secret").env("X", "1").args({"--b", "2"}).launch()),
              ElementsAre("flag --b: 1 -> 2", "variable X: added, 1", "flag --a: removed"));
  EXPECT_THAT(describe_changes(before, usual().env("HF_TOKEN", "new-secret").args({"--a", "--b=1"}).launch()),
              ElementsAre("a secret has a new value"));
}

TEST(Plan, ListsTheOverridesThatHaveNoEffect) {
  const Request request = Request("command: vllm serve m\ndefaults: {stale: 1}").set("odd", "1").set("port", "9000");
  EXPECT_THAT(must(request.resolve()).unused_overrides, ElementsAre(::testing::Pair("odd", HasSubstr("no {odd}"))));
}

TEST(Changes, LeaveOutIgnoredSettings) {
  const v1::Launch before = Request("command: vllm serve m --port 1").launch();
  EXPECT_THAT(describe_changes(before, Request("command: vllm serve m --port 2").launch(), {"flag --port"}), IsEmpty());
  EXPECT_THAT(describe_changes(before, Request("command: vllm serve m --seed 2").launch(), {"flag --port"}),
              ElementsAre(HasSubstr("--seed")));
}

}  // namespace
}  // namespace sparkd::test
