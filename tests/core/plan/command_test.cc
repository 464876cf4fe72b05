// Commands and keys as people really write them.
#include "tests/support/plans.h"

namespace sparkd::test {
namespace {

using namespace core;

Request running(const std::string& command, const std::string& more = "") {
  return Request(fmt::format("model: org/m\ncommand: |\n  {}\n{}", replace_all(command, "\n", "\n  "), more));
}

TEST(HandWrittenRecipe, AMissingBackslashBeforeAShortFlagIsNamed) {
  EXPECT_THAT(running("vllm serve m\n  -tp 2").error(),
              HasSubstr("line 2 of the command: a line starts with the flag -tp"));
}

TEST(HandWrittenRecipe, BackslashesInAFoldedValueAreMended) {
  const v1::Launch launch = Request("command: >\n  vllm serve m \\\n  --x 'a \\ b' \\\n  -tp 2\n").launch();
  EXPECT_THAT(words_of(launch.command()), ElementsAre("vllm", "serve", "m", "--x", "'a", "\\", "b'", "-tp", "2"));
  EXPECT_EQ(launch.node_count(), 2);
}

TEST(HandWrittenRecipe, ACommandThatIsAllBashDashCIsItsScript) {
  const v1::Launch launch = running("bash -lc \"true && vllm serve {model} --port 9000 -tp 2\"").launch();
  EXPECT_EQ(launch.command(), "true && vllm serve org/m --port 9000 -tp 2");
  EXPECT_EQ(launch.port(), 9000);
  EXPECT_THAT(launch.prelude(), ElementsAre(HasSubstr("/etc/profile")));
  EXPECT_EQ(running("cd /x; bash -c 'vllm serve m'").args({"--a"}).command(), "cd /x; ( vllm serve m --a )");
  EXPECT_THAT(running("cd /x; bash -i -c 'serve.py m'").args({"--a"}).error(), HasSubstr("inside a quoted script"));
  EXPECT_EQ(running("/app/server -c 8192").args({"--a"}).command(), "/app/server -c 8192 --a");
}

TEST(HandWrittenRecipe, AnOverrideReachesTheEngineThoughOnlyAnEchoNamesIt) {
  Request request =
      running("echo {port} {max_model_len}\nvllm serve m --port 8000", "defaults: {port: 1, max_model_len: 5}");
  EXPECT_EQ(request.set("port", "9000").set("max_model_len", "77").command(),
            "echo 9000 77\nvllm serve m --port 9000 --max-model-len 77");
}

TEST(HandWrittenRecipe, NamesFromTheUserStayText) {
  EXPECT_EQ(running("vllm serve {model}").set("model", "a;touch x").command(), "vllm serve 'a;touch x'");
  EXPECT_EQ(running("vllm serve \"{model}\"").set("model", "/my model").command(), "vllm serve '/my model'");
  EXPECT_EQ(running("vllm serve m").set("served_model_name", "yes").command(), "vllm serve m --served-model-name yes");
  EXPECT_THAT(running("vllm serve {model}").set("model", "").error(), HasSubstr("name is empty"));
}

TEST(HandWrittenRecipe, FlagsGoToTheServerAlone) {
  for (const char* before : {"cmake --build b --target llama-server\n", "if command -v llama-server; then true; fi\n",
                             "llama-server -m draft --port 8001 >log 2>&1 &\n"}) {
    EXPECT_EQ(running(before + std::string("llama-server -m f")).args({"--a"}).command(),
              before + std::string("llama-server -m f --a"));
  }
  EXPECT_EQ(running("serve.py &\nPID=$!\ntrap 'kill $PID' TERM\nwait").args({"--a"}).command(),
            "serve.py --a &\nPID=$!\ntrap 'kill $PID' TERM\nwait");
}

TEST(HandWrittenRecipe, AnotherProgramGetsNoFlagsOfTheRuntime) {
  const v1::Launch launch =
      running("srv.py --listen :{port}", "runtime: llama-cpp\ndefaults: {port: 81, host: 0.0.0.0}").launch();
  EXPECT_EQ(launch.command(), "srv.py --listen :81");
  EXPECT_EQ(launch.port(), 81);
  EXPECT_EQ(running("sglang serve --model-path m", "runtime: vllm").launch().engine(), "sglang");
}

TEST(HandWrittenRecipe, TheScriptsOwnVariablesAreRead) {
  const v1::Launch launch = running("export TP=2\nPORT=${PORT:-9000}\nvllm serve m -tp $TP --port ${PORT:-1}").launch();
  EXPECT_EQ(launch.node_count(), 2);
  EXPECT_EQ(launch.port(), 9000);
}

TEST(HandWrittenRecipe, WhatOnlyBashUnderstandsGetsAWarning) {
  EXPECT_THAT(running("A=(\n --port 9\n)\nvllm serve m \"${A[@]}\"").warnings(),
              ElementsAre(HasSubstr("cannot read the flags")));
  EXPECT_THAT(running("vllm serve m --port ${port}", "defaults: {port: 9}").warnings(),
              Contains(HasSubstr("write {port}")));
}

TEST(HandWrittenRecipe, HarmlessSlipsDoNotRefuseARecipe) {
  const Request request = running("echo Starting — wait\nvllm serve m \\\n # --a \\\n {extra}", R"(
defaults: {extra: --b}
cluster-only: false
min_nodes: 0
mode: distributed
env: {UID: 1000}
executor_config: {pids_limit: -1, memory_limit: ''}
)");
  EXPECT_THAT(request.warnings(),
              ::testing::UnorderedElementsAre(HasSubstr("`cluster_only`?"), HasSubstr("`mode` has no effect"),
                                              HasSubstr("UID is not set")));
  EXPECT_THAT(request.command(), ::testing::EndsWith("\\\n\\\n --b"));
}

TEST(HandWrittenRecipe, MountsTakeDockersForms) {
  const v1::Sandbox sandbox =
      running("vllm serve m", "executor_config: {volumes: ['hf:/a', './m:/b', '~/c'], devices: [nvidia.com/gpu=all]}")
          .launch()
          .sandbox();
  Strings mounts;
  for (const v1::Mount& it : sandbox.mounts()) mounts.push_back(it.source() + " " + it.target());
  EXPECT_THAT(mounts, ElementsAre("hf /a", "~/m /b", "~/c /root/c"));
  EXPECT_EQ(sandbox.gpus(), v1::Sandbox::CDI);
}

TEST(HandWrittenRecipe, AnotherClustersAddressIsOverruled) {
  EXPECT_THAT(running("vllm serve m -dp 2 --data-parallel-address 192.0.2.99").plan().ranks(1).release().command(),
              HasSubstr("192.0.2.99 --data-parallel-address 192.168.100.1 "));
}

TEST(HandWrittenRecipe, APinIsLeftOutForAnotherModelAndAConflictIsReported) {
  Request other = running("vllm serve {model} --revision aaa");
  EXPECT_EQ(other.set("model", "x/y").command(), "vllm serve x/y");
  EXPECT_THAT(other.warnings(), ElementsAre(HasSubstr("--revision aaa is left out")));
  EXPECT_THAT(running("vllm serve {model} --revision bbb", "model_revision: aaa").warnings(),
              ElementsAre(HasSubstr("says --revision bbb")));
}

}  // namespace
}  // namespace sparkd::test
