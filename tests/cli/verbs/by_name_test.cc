// `set`, `update` and `mod list`, the one meaning of --nodes, and the list of changes.
#include "cli/output/change_text.h"
#include "tests/cli/fake_controller.h"

namespace sparkd::test {
namespace {

constexpr const char* kStoredRequest = R"(
  name: "a"
  bundle {
    recipe { source: "r.yaml" text: "model: org/m\ncontainer: img\nmods: [own]\ncommand: vllm serve org/m" }
    options { env { name: "HF_TOKEN" value: "s3cret" } overrides { key: "seed" value: "1" } }
    mods { name: "own" digest: "1" }
    mods { name: "given" digest: "2" }
  })";

// The request of that method which the command line sends, or else what it says.
std::string sent_by(const std::string& line, const std::string& method) {
  const FakeController controller(FakeController::Replies{{"GetRequest", kStoredRequest}});
  controller.home.write("r.yaml", "model: org/m\ncontainer: img\ncommand: vllm serve org/m\n");
  controller.home.write("stages.yaml", "container: img\ncommand: vllm serve org/m -pp 2\n");
  controller.home.write("given/run.sh", "true\n");
  const CliResult result = controller.run(line);
  for (const std::string& request : controller.requests()) {
    if (request.starts_with(method + " ")) return request;
  }
  return fmt::format("{}: {}", result.status, result.err);
}

TEST(Set, AddsToWhatIsStoredAndReadsNoFile) {
  EXPECT_THAT(sent_by("set a -d --max-model-len 9 -- --x", "Run"),
              AllOf(HasSubstr(R"(overrides { key: "seed" value: "1" } overrides { key: "max_model_len" value: "9" })"),
                    HasSubstr(R"(value: "s3cret" } args: "--x")"), HasSubstr("keeps_versions: true"),
                    HasSubstr(R"(mods { name: "own" digest: "1" } mods { name: "given" digest: "2" })")));
  EXPECT_THAT(sent_by("set a -d --unset given --unset HF_TOKEN", "Run"),
              AllOf(HasSubstr(R"("own")"), Not(HasSubstr(R"("given")")), Not(HasSubstr("s3cret"))));
  EXPECT_THAT(sent_by("set a -d --apply-mod given", "Run"),
              AllOf(HasSubstr("/given"), Not(HasSubstr(R"(digest: "2")"))));
  EXPECT_THAT(sent_by("set a --tp 2 -n", "DiffRun"), HasSubstr("tensor_parallel"));
}

TEST(Set, SaysWhatThereIsToTakeBack) {
  EXPECT_THAT(sent_by("set a --unset sede", "Run"),
              AllOf(HasSubstr("2: error"), HasSubstr("it has seed, HF_TOKEN, given"), Not(HasSubstr("s3cret"))));
  EXPECT_THAT(sent_by("set a --unset own", "Run"), HasSubstr("`own` was never given"));
  EXPECT_THAT(sent_by("set a", "Run"), HasSubstr("2: error: no option was given"));
}

TEST(Update, TakesNoFileThatOnlyHappensToHaveTheName) {
  EXPECT_THAT(sent_by("update a -d", "Run"), AllOf(HasSubstr("2: error"), HasSubstr("`sparkd update a RECIPE`")));
  EXPECT_THAT(sent_by("update a r.yaml -d", "Run"),
              AllOf(HasSubstr("s3cret"), HasSubstr(R"(digest: "2")"), Not(HasSubstr(R"("own")")),
                    HasSubstr("rollback_on_failure: true")));
}

TEST(NodesOption, IsANumberOrNamesOnEveryVerb) {
  EXPECT_THAT(sent_by("run r.yaml -d --nodes 2", "Run"), HasSubstr(R"(key: "tensor_parallel" value: "2")"));
  EXPECT_THAT(sent_by("set a -d --nodes 2", "Run"), HasSubstr(R"(key: "tensor_parallel" value: "2")"));
  EXPECT_THAT(sent_by("run stages.yaml -d --nodes 4", "Run"), HasSubstr(R"(key: "tensor_parallel" value: "2")"));
  EXPECT_THAT(sent_by("run stages.yaml -d --nodes 3", "Run"), HasSubstr("2: error: these options need 2 nodes"));
  EXPECT_THAT(sent_by("run r.yaml -d --nodes 2 --tp 4", "Run"), HasSubstr("2: error: these options need 4 nodes"));
  EXPECT_THAT(sent_by("run r.yaml -d --nodes 0", "Run"), HasSubstr("2: error"));
  EXPECT_THAT(sent_by("run r.yaml -d --nodes 10.0.0.1,b", "Run"), HasSubstr(R"(nodes: "10.0.0.1" nodes: "b")"));
  EXPECT_THAT(sent_by("job run r.yaml -d --nodes a,b -- true", "RunJob"),
              AllOf(HasSubstr(R"(nodes: "a" nodes: "b")"), HasSubstr("node_count: 2")));
  EXPECT_THAT(sent_by("job run stages.yaml -d --nodes 3 -- true", "RunJob"), HasSubstr("node_count: 3"));
  EXPECT_THAT(sent_by("model list --nodes a,b", "MaintainAssets"), HasSubstr(R"(nodes: "a" nodes: "b")"));
  EXPECT_THAT(sent_by("model rm org/m --nodes 1", "MaintainAssets"), HasSubstr("2: error"));
}

TEST(ModList, NamesEachModAsApplyModTakesIt) {
  const TempFolder folder;
  folder.write("mods/mine/run.sh", "#!/bin/bash\nset -e\n\n# Patches a\n# kernel. More.\ntrue\n");
  folder.write("mods/notes/README", "");
  const CliResult result = run_cli({"mod", "list"}, {}, folder.path());
  EXPECT_THAT(result.out, AllOf(HasSubstr("\nmods/mine "), HasSubstr(" Patches a kernel\n"), Not(HasSubstr("notes"))));
}

TEST(ChangesText, ShowsFlagsAsTheyAreTyped) {
  const std::string a(50, 'a');
  const std::string b(50, 'b');
  EXPECT_EQ(
      cli::changes_text({"flag --a: added, 1", "flag --b: 1 -> 2", "flag --c: added", "image: " + a + " -> " + b,
                         "variable X: added, 1", "flag --d: removed", "mod m: removed"}),
      fmt::format("  ~ --b: 1 -> 2\n  ~ image\n      was {}\n      now {}\n  + --a 1\n  + --c\n  + variable X: 1\n"
                  "  - --d\n  - mod m: removed",
                  a, b));
}

}  // namespace
}  // namespace sparkd::test
