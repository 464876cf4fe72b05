// Command lines that are refused before any controller is asked, with the wording that the user sees.
#include "tests/cli/run_cli.h"

namespace sparkd::test {
namespace {

struct Refusal {
  const char* line;
  const char* wording;
};

void expect_refusals(std::initializer_list<Refusal> refusals) {
  const TempFolder folder;
  folder.write("r.yaml", "model: org/m\ncontainer: img\ncommand: vllm serve org/m\n");
  folder.write("cluster.yaml", "deployments:\n  a: {recipe: r.yaml, tp: 0}\n");
  for (const auto& [line, wording] : refusals) {
    const CliResult result = run_cli(core::words_of(line), {}, folder.path());
    EXPECT_EQ(result.status, 2) << line;
    EXPECT_EQ(result.out, "") << line;
    EXPECT_THAT(result.err, AllOf(HasSubstr("error: "), HasSubstr(wording), HasSubstr("\n  remedy: "))) << line;
  }
}

TEST(Usage, AWrongWordIsNamed) {
  expect_refusals({
      {"", "no command was given"},
      {"stauts", "did you mean `sparkd status`?"},
      {"rnu", "did you mean `sparkd run`?"},
      {"status --nope", "`sparkd status` has no --nope"},
      {"key lits", "did you mean `sparkd key list`?"},
      {"proxy", "use `sparkd gateway`"},
      {"status --jsno", "`sparkd status` has no --jsno; did you mean `--json`?"},
      {"why", "NAME is required"},
      {"why a b c", "`sparkd why` did not expect `b c`"},
      {"apply", "--file is required"},
      {"top -- a", "`top` takes nothing after `--`"},
      {"run r.yaml --enforce-eager", "put the engine's own flags after `--`"},
      {"exec a -la", "put what is for another program after `--`"},
      {"job logs a --failed", "`sparkd job logs` has no --failed"},
      {"fabric test --port 1", "`sparkd fabric test` has no --port"},
      {"image prune --older-than 1d", "`sparkd image prune` has no --older-than"},
      {"config unset expose lan", "did not expect `lan`"},
      {"completion csh", "name bash, zsh or fish"},
  });
}

TEST(Usage, AWrongValueIsNamedWithItsFlag) {
  expect_refusals({
      {"run r.yaml --tp 0", "`0` is not a number from 1 to 256\n  where:  --tp"},
      {"run r.yaml --port 65536", "from 1 to 65535\n  where:  --port"},
      {"run r.yaml --idle-timeout soon", "to a year\n  where:  --idle-timeout"},
      {"run r.yaml --executor podman", "where:  --executor"},
      {"run r.yaml -o novalue", "`novalue` has no name or no value\n  where:  -o"},
      {"run r.yaml -e 1A=b", "`1A` cannot be the name of a variable\n  where:  -e"},
      {"apply -f cluster.yaml", ", --tp"},
      {"token --ttl soon", "where:  --ttl"},
      {"logs a -n x", "where:  --tail"},
      {"rollback a 0", "where:  REVISION"},
      {"node clock a fast", "where:  MHZ"},
      {"model prune --older-than 1y", "where:  --older-than"},
      {"pull org/m --limit quick", "where:  --limit"},
      {"webhook add a http://localhost --format xml", "`xml` is not a format\n  where:  --format"},
      {"alias set a b --forced x", "`x` has no value\n  where:  --forced"},
      {"controller --listen nowhere", "where:  --listen"},
      {"agent --memory-floor low", "where:  --memory-floor"},
  });
}

TEST(Usage, OptionsThatDoNotGoTogetherAreRefused) {
  expect_refusals({
      {"run", "no recipe was given"},
      {"shell", "no recipe was given"},
      {"tune", "write `sparkd tune RECIPE`"},
      {"pull", "nothing is named"},
      {"model rm", "no model is named"},
      {"stop", "give either names or --all"},
      {"rm a --all", "give either names or --all"},
      {"job stop", "`sparkd job list` shows the names"},
      {"run r.yaml --ray --no-ray", "contradict each other"},
      {"run r.yaml --prepare-only -d", "starts nothing to detach from"},
      {"pull r.yaml --include x", "are for a model"},
      {"job run r.yaml", "the job has no command"},
      {"job run r.yaml -d --output o -- true", "nobody is there to write the outputs"},
      {"doctor report.md", "add --bundle"},
      {"restore --list", "no backup is named"},
      {"fabric test --links-only --nccl-only", "leave nothing to test"},
      {"init me@host", "hosts are named without --ssh"},
      {"alias set a http://localhost", "give it with --url"},
      {"webhook add http://localhost", "a webhook needs a name"},
  });
}

TEST(Usage, BenchSaysWhatWasMeant) {
  expect_refusals({
      {"bench", "there is nothing to measure"},
      {"bench r.yaml --pp 2048", "write --prompt-tokens"},
      {"tune r.yaml --pp 2048", "write --prompt-tokens"},
      {"bench r.yaml --tg 32", "write --reply-tokens"},
      {"bench r.yaml --json --csv", "--json and --csv contradict each other"},
      {"bench r.yaml --repeats 2", "--repeats is for --prompts"},
      {"bench r.yaml --tp 1 --sweep tensor_parallel=1,2", "--tp would decide over `tensor_parallel`"},
      {"bench r.yaml --sweep unused=1,2", "`unused` has no effect"},
      {"bench http://localhost:1 --tp 2", "--tp is for a recipe, and this is a server"},
      {"bench http://me@localhost:1", "a server's URL has no user"},
      {"bench http://localhost:1/v1?key=1", "a server's URL has no user"},
      {"bench localhost:8000", "start a server's address with http://"},
      {"bench nothing-like-it", "there is no such deployment or recipe"},
  });
}

TEST(Usage, ASecretOnTheCommandLineIsNotRepeated) {
  for (const char* line : {"secret set HF_TOKEN hunter2", "secret set HF_TOKEN=hunter2"}) {
    EXPECT_THAT(run_cli(core::words_of(line)).err, AllOf(HasSubstr("give only the name"), Not(HasSubstr("hunter2"))));
  }
}

TEST(Usage, ParseChecksTheSyntaxAndRunsNothing) {
  EXPECT_EQ(run_cli(core::words_of("parse -- run RECIPE --tp N")).status, 0);
  EXPECT_EQ(run_cli(core::words_of("parse -- run --pt 2")).status, 2);
  EXPECT_EQ(run_cli({"--version"}).status, 0);
}

TEST(Usage, CompletionOffersVerbsFlagsAndValues) {
  for (const auto& [words, offered] :
       std::vector<std::pair<core::Strings, std::string>>{{{"sh"}, "shell\nshutdown\n"},
                                                          {{"rol"}, "rollback\n"},
                                                          {{"secret", ""}, "set\nlist\nrm\n"},
                                                          {{"run", "--prep"}, "--prepare-only\n"},
                                                          {{"job", "l"}, "list\nlogs\n"},
                                                          {{"job", "logs", "--f"}, "--follow\n"},
                                                          {{"run", "--expose", ""}, "cluster\nlan\ngateway\n"},
                                                          {{"run", "--", "--t"}, ""}}) {
    core::Strings line{"complete", "--"};
    line.insert(line.end(), words.begin(), words.end());
    const CliResult result = run_cli(line);
    EXPECT_EQ(result.status, 0);
    EXPECT_EQ(result.out, offered) << core::join(words, " ");
  }
}

}  // namespace
}  // namespace sparkd::test
