// Command lines, and the requests that they send to the controller.
#include "tests/cli/fake_controller.h"

namespace sparkd::test {
namespace {

struct Sent {
  const char* line;
  const char* method;
  const char* part;  // Of the request, in protobuf's text format.
};

void expect_requests(std::initializer_list<Sent> cases, const FakeController::Replies& replies = {}) {
  for (const auto& [line, method, part] : cases) {
    const FakeController controller(replies);
    controller.home.write(
        "r.yaml",
        "model: org/m\ncontainer: img\ndefaults: {len: 1}\ncommand: vllm serve org/m --max-model-len {len}\n");
    controller.home.write("cluster.yaml", "deployments:\n  a: {recipe: r.yaml, port: 9000, args: [--seed, '1']}\n");
    const CliResult result = controller.run(line);
    EXPECT_THAT(controller.requests(), Contains(AllOf(testing::StartsWith(method), HasSubstr(part)))) << line << "\n"
                                                                                                      << result.err;
  }
}

TEST(Requests, OfTheSimpleVerbs) {
  expect_requests({
      {"token", "CreateToken", "ttl_seconds: 3600 uses: 8"},
      {"token --ttl 2m --uses 5 --uses 1", "CreateToken", "ttl_seconds: 120 uses: 1"},
      {"logs a -f -n 0 --rank 0 --failed", "Logs", R"(name: "a" follow: true tail: 0 rank: 0 failed: true)"},
      {"events", "Events", "limit: 100"},
      {"events a --tail 5", "Events", R"(name: "a" limit: 5)"},
      {"stop a", "Stop", R"(name: "a")"},
      {"remove a", "Remove", R"(name: "a")"},
      {"rollback a 3 -d", "Rollback", R"(name: "a" revision: 3)"},
      {"config set expose lan", "Configure", R"(key: "expose" value: "lan")"},
      {"node drain n --undo", "DrainNode", R"(name: "n" undo: true)"},
      {"node rm n --force", "RemoveNode", R"(name: "n" force: true)"},
      {"node clock n 2100", "CapClock", R"(node: "n" mhz: 2100)"},
      {"key rm laptop", "RevokeKey", R"(name: "laptop")"},
      {"alias set a m --default top_p=.5 --forced x.y=z", "SetAlias", R"(name: "a" model: "m" defaults: "{\"top_p\":)"},
      {"alias set a m --force seed=1", "SetAlias", R"(name: "a" model: "m" forced: "{\"seed\":)"},
      {"webhook add w http://localhost/x --format ntfy", "AddWebhook", R"(url: "http://localhost/x" format: NTFY)"},
      {"fabric setup --write", "SetUpFabric", "write: true"},
      {"fabric test --links-only --node a,b --seconds 2", "TestLinks", R"(nodes: "a" nodes: "b" duration_ms: 2000)"},
      {"model prune --dry-run", "", "unused_seconds: 2592000"},
      {"model prune --older-than 0 --history --node n --dry-run", "",
       R"(dry_run: true } nodes: "n" forget_history: true)"},
      {"image list", "", "images: true"},
      {"pull org/m --limit 5MB --node n", "Pull", R"(nodes: "n" bytes_per_second: 5000000)"},
      {"pull org/m --revision v2 --include *.json", "Pull", R"(revision: "v2")"},
  });
}

TEST(Requests, OfTheVerbsThatTakeARecipe) {
  expect_requests({
      {"run r.yaml -d", "Run", R"(name: "r")"},
      {"run r.yaml -d --name x --force --rollback-on-failure", "Run", "rollback_on_failure: true force: true"},
      {"run r.yaml -d --port 9 -o port=8", "Run",
       R"(overrides { key: "port" value: "8" } overrides { key: "port" value: "9" })"},
      {"run r.yaml -d -e A=b=c -o env.B=d", "Run", R"(env { name: "B" value: "d" } env { name: "A" value: "b=c" })"},
      {"run r.yaml -d --idle-timeout 30m", "Run", R"(key: "sparkd.idle_timeout_s" value: "1800")"},
      {"run r.yaml -d --offline", "Run", R"(name: "HF_HUB_OFFLINE" value: "1")"},
      {"run r.yaml -d --max-model-len 9", "Run", R"(key: "max_model_len" value: "9")"},
      {"run r.yaml -d -- --seed 1 -d", "Run", R"(args: "--seed" args: "1" args: "-d")"},
      {"run r.yaml -d -v cache:/c -v /a:/b:ro", "Run", R"(volumes: "cache:/c" volumes: "/a:/b:ro")"},
      {"run -d --image img -- vllm serve org/m", "Run", R"(script: "vllm serve org/m")"},
      {"apply -f cluster.yaml --diff", "DiffRun",
       R"(overrides { key: "port" value: "9000" } args: "--seed" args: "1")"},
      {"job run r.yaml -d --timeout 1m --node a,b -- echo $x", "RunJob",
       R"(job { command: "echo \'$x\'" timeout_s: 60 } node_count: 2)"},
      {"bench r.yaml -d --sweep len=2,3", "SubmitExperiment", R"(label: "r len=3")"},
      {"bench r.yaml -d --name b --knee", "SubmitExperiment", "stops_at_knee: true"},
      {"bench http://localhost:1 -d", "SubmitExperiment", R"(url: "http://localhost:1/v1")"},
      {"bench http://localhost:1/x/v1/chat/completions/ -d", "SubmitExperiment", R"(url: "http://localhost:1/x/v1")"},
      {"tune r.yaml -d --batch-sizes 2048,8 --no-bench", "SubmitExperiment",
       "asked_batch_sizes: 1 asked_batch_sizes: 8 asked_batch_sizes: 2048"},
  });
}

TEST(Requests, NothingThatIsStillNeededIsDeletedWithoutYes) {
  const FakeController::Replies replies{{"ListSecrets", R"(secrets { name: "KEY" needed_by: "a" })"},
                                        {"GetGateway", R"(aliases { name: "coding" model: "a" })"}};
  for (const char* line : {"secret rm KEY", "rm a"}) {
    const FakeController controller(replies);
    const CliResult result = controller.run(line);
    EXPECT_EQ(result.status, 2) << line;
    EXPECT_THAT(result.err, HasSubstr("pass --yes")) << line;
    EXPECT_THAT(controller.requests(), Not(Contains(testing::StartsWith("Remove")))) << line;
  }
  expect_requests({{"secret rm KEY -y", "RemoveSecret", "force: true"},
                   {"secret rm KEY --force", "RemoveSecret", "force: true"},
                   {"rm a --yes", "Remove", R"(name: "a")"}},
                  replies);
}

}  // namespace
}  // namespace sparkd::test
