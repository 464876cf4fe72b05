// Commands that were written for an image's entrypoint, a terminal or a launcher.
#include "core/engine/program.h"
#include "core/shell/wrapper.h"
#include "tests/support/plans.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

using namespace core;

Request in_image(const std::string& image, const std::string& command, const std::string& more = "") {
  return Request(fmt::format("container: {}\ncommand: |\n  {}\n{}", image, replace_all(command, "\n", "\n  "), more));
}

TEST(PublishedCommand, ArgumentsGetTheProgramOfTheirImage) {
  for (const auto& [image, written, wanted] : std::vector<std::array<const char*, 3>>{
           {"vllm/vllm-openai:v1", "org/m --seed 1", "vllm serve org/m --seed 1"},
           {"vllm/vllm-openai", "--seed 1 --model=org/m", "vllm serve org/m --seed 1"},
           {"vllm/vllm-openai", "/models/m", "vllm serve /models/m"},
           {"vllm/vllm-openai", "serve org/m", "vllm serve org/m"},
           {"vllm/vllm-openai", "--model org/m\n--seed 1", "vllm serve org/m \\\n--seed 1"},
           {"x", "-m vllm.entrypoints.openai.api_server", "python3 -m vllm.entrypoints.openai.api_server"},
           {"x", "-c 'vllm serve org/m'", "vllm serve org/m"},
           {"ghcr.io/ggml-org/llama.cpp:server-cuda", "-c 512 -m /f.gguf", "/app/llama-server -c 512 -m /f.gguf"},
           {"ghcr.io/ggml-org/llama.cpp:full", "-s -m /f.gguf", "/app/llama-server -m /f.gguf"},
           {"x", "-hf org/m -ngl 9", "llama-server -hf org/m -ngl 9"},
           {"lmsysorg/sglang", "--model-path org/m",
            "python3 -m sglang.launch_server --model-path org/m --enable-metrics"},
           {"nvcr.io/nvidia/tensorrt-llm/release", "org/m", "trtllm-serve org/m"},
           {"ollama/ollama", "serve", "ollama serve"}})
    EXPECT_EQ(in_image(image, written).command(), wanted);
  EXPECT_EQ(in_image("x", "{model} --tp 2", "model: m\nruntime: sglang").launch().node_count(), 2);
}

TEST(PublishedCommand, AProgramIsNotTakenForAModel) {
  for (const char* command : {"/opt/start --a", "bin/server --a", "/models/start.sh", "serve run app.yaml",
                              "F=/m/f.gguf; run $F", "./models/run"})
    EXPECT_EQ(in_image("vllm/vllm-openai", command).command(), command);
  EXPECT_EQ(in_image("x", "acme/run --a", "model: org/m").command(), "acme/run --a");
}

TEST(PublishedCommand, ShellsAreUnwrappedWhateverTheirOptions) {
  for (const auto& [written, wanted] : std::vector<std::array<const char*, 2>>{
           {"/bin/bash --login -c 'vllm serve m'", "vllm serve m"},
           {"exec sh -ec 'vllm serve m'", "set -e; vllm serve m"},
           {"bash -euo pipefail -c 'vllm serve m'", "set -o pipefail; set -eu; vllm serve m"},
           {"env A=1 bash -c \"sh -c 'vllm serve m'\"", "export A=1; ( vllm serve m )"},
           {"sh -c 'exec vllm serve \"$@\"' -- m --x 'a b'", "exec vllm serve m --x 'a b'"},
           {"bash -c \"vllm serve m --x '{\\\"a\\\": $N}'\"", R"(vllm serve m --x '{"a": '"$N"'}')"},
           {"cd /x; bash -c 'vllm serve m' | tee log", "cd /x; ( vllm serve m ) | tee log"},
           {"bash -c 'echo a'; vllm serve m", "bash -c 'echo a'; vllm serve m"}})
    EXPECT_EQ(in_image("x", written).command(), wanted);
  const v1::Launch launch = in_image("x", "bash -ic 'vllm serve m --port 81 -tp 2'").launch();
  EXPECT_EQ(launch.port(), 81);
  EXPECT_EQ(launch.node_count(), 2);
  EXPECT_THAT(launch.prelude(), ElementsAre(HasSubstr("bash -i")));
}

TEST(PublishedCommand, AnEngineInTheBackgroundKeepsItsShell) {
  EXPECT_EQ(in_image("x", "vllm serve m &").command(), "vllm serve m");
  EXPECT_EQ(in_image("x", "vllm serve m 2>&1 | tee 'a&b' &").command(), "vllm serve m 2>&1 | tee 'a&b'");
  const Request logged = in_image("x", "nohup vllm serve m \\\n &>> out.log &");
  EXPECT_EQ(logged.command(), "nohup vllm serve m");
  EXPECT_THAT(logged.warnings(), ElementsAre(HasSubstr("not to out.log")));
  const std::string waiting = in_image("x", "vllm serve m & disown\necho $! >pid\nexit 0").args({"--a"}).command();
  EXPECT_EQ(waiting, "vllm serve m --a & trap \"wait $!; exit \\$?\" EXIT; :\necho $! >pid\nexit 0");
  for (const std::string& same : Strings{waiting, "vllm serve m &\nwait", "vllm serve m # a &", "vllm serve m && true"})
    EXPECT_EQ(in_image("x", same).command(), same);
}

TEST(PublishedCommand, ALauncherGetsTheRanksFlagsAndNoParallelism) {
  for (const char* more : {"defaults: {tensor_parallel: 2}", "defaults: {pipeline_parallel: 2}", "min_nodes: 2"}) {
    const v1::Plan plan = in_image("x", "python3 start.py", std::string("runtime: sglang\n") + more).plan();
    ASSERT_EQ(plan.ranks_size(), 2) << more;
    EXPECT_THAT(plan.ranks(1).release().command(), ::testing::StartsWith("python3 start.py --dist-init-addr"));
  }
  const auto with_degree = [](const char* degree) {
    return in_image("x", "start.sh", "defaults: {tensor_parallel: 2}").set("tensor_parallel", degree).command();
  };
  EXPECT_EQ(with_degree("2"), "start.sh");
  EXPECT_EQ(with_degree("4"), "start.sh --tensor-parallel-size 4");
}

TEST(PublishedCommand, LlamaCppIsKnownByEitherProgramAndByItsVariables) {
  EXPECT_EQ(in_image("x", "llama serve -hf org/m:Q8_0").launch().port(), 8080);
  for (const char* command : {"export LLAMA_ARG_PORT=81\nllama-server -m f", "LLAMA_ARG_PORT=81 llama-server -m f"})
    EXPECT_EQ(in_image("x", command).launch().port(), 81);
  const char* env = "env: {LLAMA_ARG_PORT: 81, LLAMA_ARG_HOST: 0.0.0.0, LLAMA_ARG_HF_REPO: 'org/m:Q8_0'}";
  const v1::Plan plan = in_image("x", "llama-server", env).plan();
  EXPECT_THAT(plan.endpoint(), AllOf(::testing::EndsWith(":81"), Not(HasSubstr("127.0.0.1"))));
  EXPECT_THAT(plan.ranks(0).release().cached_command(), ::testing::StartsWith("env -u LLAMA_ARG_HF_REPO llama-server"));
  EXPECT_EQ(in_image("x", "llama-server --port 82", env).launch().port(), 82);
  EXPECT_EQ(in_image("x", "llama-server", env).set("port", "83").launch().port(), 83);
  EXPECT_EQ(Request(std::string("container: ghcr.io/ggml-org/llama.cpp:server\n") + env).launch().model(),
            "org/m:Q8_0");
  EXPECT_EQ(Request("model: org/m\nruntime: llama-cpp\nenv: {LLAMA_ARG_PORT: 81}").launch().port(), 81);
}

TEST(PublishedCommand, ADownloadFolderInTheCacheGivesWayToIt) {
  for (const char* folder : {"/root/.cache/huggingface/", "~/.cache/huggingface/hub", "$HF_HOME"}) {
    const v1::Launch launch = in_image("x", std::string("vllm serve org/m --download_dir=") + folder).launch();
    EXPECT_EQ(launch.command(), "vllm serve org/m");
    EXPECT_FALSE(launch.models(0).unmanaged());
  }
  const Request own = in_image("x", "vllm serve org/m --download-dir /root/.cache/huggingface",
                               "executor_config: {volumes: ['/opt/hf:/root/.cache/huggingface']}");
  EXPECT_THAT(own.command(), HasSubstr("--download-dir"));
  EXPECT_THAT(own.warnings(), ElementsAre(HasSubstr("on every node")));
}

TEST(PublishedCommand, NoTextIsMadeUnreadable) {
  for_all([] {
    const std::string text =
        text_from({"bash ", "-c ", "-ic ", "'vllm serve m' ", "vllm serve m ", "--model ", "a/b ", "& ", "\n", "; ",
                   "\"$@\" ", "serve ", "A=1 ", "( ", ") ", "# ", "> f ", "disown "});
    if (!scan_shell(text)) return;
    const Unwrapped changed = unwrap_shells(with_program(text, {"vllm/vllm-openai"}), starts_an_engine);
    RC_ASSERT(scan_shell(changed.text).has_value());
    (void)in_image("x", "true\n" + text).resolve();
  });
}

}  // namespace
}  // namespace sparkd::test
