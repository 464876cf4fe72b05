#include "core/plan/changes.h"
#include "core/secrets.h"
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
  EXPECT_THAT(must(usual().set("prot", "1").resolve()).warnings, ElementsAre(HasSubstr("did you mean port?")));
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

TEST(Plan, RayIsDroppedFromVersionOneRecipes) {
  const std::string command = "vllm serve m --distributed-executor-backend ray --port 1";
  EXPECT_EQ(Request(recipe(command, "recipe_version: '1'")).launch().command(), "vllm serve m --port 1");
  Request later(recipe(command));
  EXPECT_THAT(error_of(later.resolve()), HasSubstr("--no-ray"));
  later.options().set_no_ray(true);
  EXPECT_EQ(later.launch().command(), "vllm serve m --port 1");
}

TEST(Plan, APlaceholderWithNoValueIsAnErrorOutsideComments) {
  EXPECT_THAT(error_of(Request(recipe("vllm serve {modle}")).resolve()),
              HasSubstr("r.yaml:4, line 1 of the command: {modle} has no value; did you mean {model}?"));
  EXPECT_TRUE(Request(recipe("vllm serve m # {unknown}")).resolve());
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
    EXPECT_EQ(variable.expand(), variable.name() == "P") << variable.name();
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

}  // namespace
}  // namespace sparkd::test
