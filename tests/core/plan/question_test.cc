#include <re2/re2.h>

#include "core/model/question.h"
#include "tests/support/plans.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Not;

v1::EngineQuestion question_for(const std::string& command, const std::string& recipe = "", int rank = 0) {
  Request request("container: image\n" + recipe);
  request.options().set_script(command);
  return request.plan().ranks(rank).spec().question();
}

std::string flags_asked(const std::string& command) {
  const v1::EngineQuestion question = question_for(command);
  return core::join({question.flags().begin(), question.flags().end()}, " ");
}

TEST(Question, TheEngineIsAskedByTheWordsThatStartIt) {
  for (const auto& [command, engine, help] : std::vector<std::array<std::string, 3>>{
           {"vllm serve m", "vllm", "vllm serve\n/sparkd/no-model --port 0"},
           {"set -e\nexport A=1\nB=2 exec /opt/vllm serve m 2>&1 | tee log", "/opt/vllm",
            "/opt/vllm serve\n/sparkd/no-model --port 0"},
           {"python3 -u -m sglang.launch_server --model-path m", "python3 -m sglang",
            "python3 -m sglang.launch_server\n--model-path /sparkd/no-model --port 0"},
           {"./llama-server -hf a/b", "./llama-server", "./llama-server\n-m /sparkd/no-model --port 0"},
           {"uv run vllm serve m", "uv", ""},
           {"python3 /launch.py", "python3", ""}}) {
    const v1::EngineQuestion question = question_for(command);
    EXPECT_THAT(question.needs(), ElementsAre("engine " + engine)) << command;
    EXPECT_EQ(question.help_command(), help) << command;
  }
}

TEST(Question, NothingIsAskedWhereShellTextMayChangeTheEngine) {
  for (const char* command :
       {"pip install vllm && vllm serve m", "source /venv/bin/activate\nvllm serve m", "PATH=/v vllm serve m",
        "export PYTHONPATH=/patched; vllm serve m", "echo x >> /vllm/main.py; vllm serve m", "cd /app; ./vllm serve m",
        "vllm serve m --new || vllm serve m --old", "vllm serve m || /fallback.sh", "$BIN/vllm serve m",
        "vllm() { real \"$@\"; }; vllm serve m", "~/bin/vllm serve m", "env -i vllm serve m"})
    EXPECT_EQ(question_for(command).needs_size() + question_for(command).flags_size(), 0) << command;
  EXPECT_THAT(question_for("vllm serve m", "executor_config: {env_file: /e}").needs(), IsEmpty());
  EXPECT_THAT(question_for("vllm serve m", "env: {PATH: $A_TOKEN, A_TOKEN: x}").needs(), IsEmpty());
}

TEST(Question, FlagsAreAskedByTheNamesThatTheEngineLooksUp) {
  EXPECT_EQ(flags_asked("vllm serve m --max_num_seqs 3 --a.b_c=1 -O3 --no-x --y=$Y $MORE --config c -- --z"),
            ". --max-num-seqs . --a . . --no-x --y . . . .");
  EXPECT_EQ(flags_asked("llama-server -ngl -1 --ctx_size 9 --api-key -sesame -r '--a b' --jinja"),
            "-ngl . --ctx-size . --api-key . -r . --jinja");
  EXPECT_EQ(flags_asked("sglang serve --tp_size 1"), "--tp_size . --enable-metrics");
}

TEST(Question, EveryRankIsAskedForWhatItRuns) {
  const std::string ray = "runtime: vllm-ray";
  EXPECT_THAT(question_for("vllm serve m -tp 2", ray).needs(), ElementsAre("engine vllm", "program ray"));
  EXPECT_THAT(question_for("vllm serve m -tp 2", ray, 1).needs(), ElementsAre("program ray"));
  EXPECT_THAT(question_for("pip install x; vllm serve m", ray).needs(), ElementsAre("program ray"));
  EXPECT_THAT(question_for("vllm serve m -tp 2").flags(), Contains("--nnodes"));
  EXPECT_THAT(question_for("vllm serve m -tp 2", "", 1).flags(), IsEmpty());
  EXPECT_THAT(question_for("llama-server -hf a/b", "defaults: {tensor_parallel: 2}", 1).needs(),
              ElementsAre("program ggml-rpc-server rpc-server"));
}

TEST(Question, OnlyARelativeModelIsLookedForInTheSandbox) {
  for (const char* path : {"./m", "../m", "models/a/b"})
    EXPECT_THAT(question_for(fmt::format("vllm serve {}", path)).needs(), Contains(core::need("path ", path)));
  EXPECT_THAT(question_for("llama-server -m m.gguf").needs(), Contains("path m.gguf"));
  for (const char* command : {"vllm serve a/b", "vllm serve /in/image", "vllm serve s3://a/b/c",
                              "vllm serve a/b/c.gguf", "llama-server -m m.gguf --model-url http://a/b"})
    EXPECT_FALSE(core::find_need(question_for(command).needs(), core::kPathNeed)) << command;
}

TEST(Question, AFoldersWeightsAreCheckedUnlessTheyAreNotRead) {
  EXPECT_THAT(question_for("vllm serve /m", "model: /m").needs(), Contains("weights "));
  EXPECT_THAT(question_for("vllm serve /m --load-format dummy", "model: /m").needs(), Not(Contains("weights ")));
}

TEST(Question, OnlyAFlagThatNobodyHasAskedForIsOptional) {
  EXPECT_THAT(question_for("sglang serve --model-path m").optional_flags(), ElementsAre("--enable-metrics"));
  EXPECT_THAT(question_for("sglang serve --model-path m --enable-metrics").optional_flags(), IsEmpty());
  EXPECT_THAT(question_for("vllm serve m").optional_flags(), ElementsAre("--safetensors-load-strategy"));
}

TEST(Question, AGeneratedLlamaCommandHasNoFlagForItsLoadMode) {
  for (const char* defaults : {"{}", "{mmap: false}", "{no_mmap: true, mlock: true}"}) {
    const v1::Release release =
        Request(fmt::format("model: a/b-GGUF\nruntime: llama-cpp\ndefaults: {}", defaults)).plan().ranks(0).release();
    for (const char* flag : {"mmap", "mlock", "load-mode"})
      EXPECT_FALSE(core::contains(release.command() + release.cached_command(), flag)) << defaults;
  }
}

// The sandbox's script splits these at blanks, and Docker carries only UTF-8.
TEST(Question, ItsWordsAreAlwaysPlain) {
  for_all([] {
    Request request("container: image");
    request.options().set_script(
        text_from({"A=1 ", "exec ", "/a b/", "'", "\xff", "$X", "./"}) + "vllm serve " +
        text_from({"--a", "-b", "_", ".", "=", " ", "'", "\"", "\\\n", "$X", "*", "\xff", ";", "--"}));
    if (!request.resolve()) return;
    const v1::EngineQuestion question = request.plan().ranks(0).spec().question();
    RC_ASSERT(RE2::FullMatch(question.help_command(), R"([\w./+ \n-]*)"));
    for (const std::string& flag : question.flags()) RC_ASSERT(RE2::FullMatch(flag, R"(\.|--?[\w-]+)"));
  });
}

}  // namespace
}  // namespace sparkd::test
