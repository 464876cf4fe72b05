// The ways in which a `docker run` line or a Compose file reaches `plan`.
#include <nlohmann/json.hpp>

#include "tests/cli/run_cli.h"

namespace sparkd::test {
namespace {

TEST(Pasted, ALineIsTakenBareQuotedAfterDashesInAScriptAndInARecipe) {
  const TempFolder folder;
  const std::string line = "docker run -d -e A=1 -p 81:8000 --cpus 2 i:1 vllm serve org/m";
  folder.write("start.sh", "#!/bin/sh\n" + line + "\n");
  folder.write("r.yaml", "command: " + line + "\n");
  const std::string plan = "plan --assume-nodes 1 --json -e B=2 ";
  core::Strings quoted = core::words_of(plan);
  quoted.push_back(line);
  for (const core::Strings& words :
       {core::words_of(plan + line), core::words_of(fmt::format("{}-- sudo {}", plan, line)), quoted,
        core::words_of(plan + "start.sh"), core::words_of(plan + "r.yaml"),
        core::words_of("plan -e B=2 " + line + " --json --assume-nodes 1")}) {
    const CliResult result = run_cli(words, {}, folder.path());
    ASSERT_EQ(result.status, 0) << result.err;
    const nlohmann::json json = nlohmann::json::parse(result.out);
    EXPECT_EQ(json.at("image"), "i:1");
    EXPECT_EQ(json.at("ranks")[0].at("command"), "vllm serve org/m --port 81");
    EXPECT_EQ(json.at("ranks")[0].at("env").at("A"), "1");
    EXPECT_EQ(json.at("ranks")[0].at("env").at("B"), "2");
    EXPECT_THAT(json.at("warnings").dump(), HasSubstr("--cpus"));
  }
}

TEST(Pasted, AComposeFileReadsItsOwnFolderAndShowsNoSecret) {
  const TempFolder folder;
  folder.write("app/.env", "HF_TOKEN=hf_hidden\nM=org/m\n");
  folder.write("app/compose.yaml", R"(services:
  a: {image: vllm/vllm-openai, command: [$M], volumes: ['./m:/m'], environment: [HF_TOKEN]}
  b: {image: vllm/vllm-openai, command: [org/n]}
)");
  for (const char* verb : {"plan --assume-nodes 1", "recipe show"}) {
    const CliResult result =
        run_cli(core::words_of(verb + std::string(" app/compose.yaml#a")), {{"HF_TOKEN", ""}}, folder.path());
    EXPECT_THAT(result.out, AllOf(HasSubstr("vllm serve org/m"), HasSubstr((folder / "app/m").native()),
                                  HasSubstr("***"), Not(HasSubstr("hf_hidden"))))
        << result.err;
  }
  EXPECT_EQ(run_cli(core::words_of("plan --assume-nodes 1 app/compose.yaml"), {}, folder.path()).status, 2);
}

}  // namespace
}  // namespace sparkd::test
