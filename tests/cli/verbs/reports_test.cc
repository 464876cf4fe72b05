// The controller's replies, and the text and the JSON that the verbs make of them.
#include <nlohmann/json.hpp>

#include "tests/cli/fake_controller.h"

namespace sparkd::test {
namespace {

const FakeController::Replies kBusyCluster{
    {"GetStatus", R"(
      unix_ms: 90000 gateway_url: "http://head:8433/v1" settings { expose_lan: true }
      nodes { name: "spark-1" online: true inventory { address: "192.0.2.1" gpus: 1 docker_version: "28" }
              health { memory_total_bytes: 2147483648 memory_available_bytes: 1073741824 } }
      workloads { name: "qwen" phase: READY endpoint: "http://head:8000" model: "org/m"
                  groups { revision: 2 ranks { node: "spark-1" phase: READY } } }
      jobs { name: "train" phase: SUCCEEDED exit_status: 0 ended_unix_ms: 61000 command: "a\nb"
             groups { ranks { node: "spark-1" } } }
      webhooks { name: "phone" url: "https://ntfy.example.org" format: NTFY delivered: 3 })"},
    {"GetGateway", R"(
      urls: "http://head:8433/v1" models { name: "coding" kind: "alias" deployment: "qwen" state: "ready" in_flight: 2 }
      aliases { name: "coding" model: "qwen" forced: "{\"n\":1}" } keys { name: "laptop" hint: "wxyz" requests: 7 })"},
    {"Logs", R"(lines { unix_ns: 5000000 node: "spark-1" text: "\033[31mred\033[0m\007" })"},
    {"Events", R"(events { severity: WARNING type: "restarting" workload: "qwen" message: "it exited" })"},
    {"Explain", R"(
      status { name: "qwen" phase: FAILED }
      incidents { revision: 2 response: "gave up" fault { cause: "no memory" place: "rank 0" remedy: "free some" output: "OOM" } })"},
    {"GetHistory", R"(
      revisions { number: 1 launch { model: "org/m" node_count: 1 } outcome { failure: "no memory" } }
      revisions { number: 2 serving: true outcome { ready_unix_ms: 1 start_seconds: 75 } changes: "port: 1 -> 2" })"},
    {"ListSecrets", R"(secrets { name: "HF_TOKEN" outdated_in: "qwen" })"},
    {"ListTuned", R"(files { name: "E=8.json" digest: "0123456789abcdef" })"},
    {"CreateToken", R"(token: "abc" expires_unix_ms: 9)"},
    {"Configure", R"(hub_mirror: "http://mirror")"},
    {"GetWebAccess", R"(urls: "http://head:9433/")"},
    {"ListExperiments",
     R"(experiments { name: "bench-1" phase: RUNNING subject: "qwen" done: 40 total: 96 seconds_left: 700 })"},
};

TEST(Reports, AsText) {
  const FakeController controller(kBusyCluster);
  for (const auto& [line, text] : std::vector<std::pair<std::string, std::string>>{
           {"status", R"(NODE     STATE   ADDRESS    GPUS  MEMORY AVAILABLE  DOCKER
spark-1  online  192.0.2.1  1     1.0 of 2.0 GiB    28

DEPLOYMENT  PHASE  ENDPOINT          NODES    RESTARTS  MODEL
qwen        ready  http://head:8000  spark-1  0         org/m

Every model is at http://head:8433/v1; see `sparkd gateway`.
)"},
           {"job list", R"(JOB    PHASE      EXIT  NODES    STARTED              TIME       COMMAND
train  succeeded  0     spark-1  1970-01-01 00:00:00  1 min 1 s  a b
)"},
           {"why qwen", R"(qwen is failed.

Revision 2 failed at 1970-01-01 00:00:00.
  cause:  no memory
  where:  rank 0
    | OOM
  remedy: free some
  sparkd: gave up

`sparkd logs qwen --failed` has the end of each rank's log.
)"},
           {"history qwen", R"(revision 1  1970-01-01 00:00:00  failed: no memory
    org/m on 1 node
revision 2  1970-01-01 00:00:00  serving, started in 1 min 15 s
    port: 1 -> 2
)"},
           {"gateway", R"(The gateway is at http://head:8433/v1.
Every request needs a key; see `sparkd key list`.

MODEL   KIND   DEPLOYMENT  STATE  CONTEXT  IN FLIGHT  WAITING  NOTE
coding  alias  qwen        ready  -        2          0
)"},
           {"bench list", R"(NAME     PHASE    DONE                         STARTED              OF
bench-1  running  40 of 96, about 12 min left  1970-01-01 00:00:00  qwen
)"},
           {"alias ls", "ALIAS   MODEL  URL  DEFAULTS  FORCED\ncoding  qwen   -    -         {\"n\":1}\n"},
           {"config",
            "SETTING          VALUE\nexpose           lan\nhub_mirror       (none)\ncors_origins     "
            "(none)\nvllm_image       (the usual "
            "one)\nllama_cpp_image  (the usual one)\n"},
           {"tuned list", "SHA-256       NAME\n0123456789ab  E=8.json\n"},
           {"logs qwen", "[rank 0 spark-1] red\\x07\n"},
           {"events", "1970-01-01 00:00:00  warning  restarting    qwen: it exited\n"},
           {"token", "abc\n"},
           {"page --read-only", "http://head:9433/\n"},
           {"complete -- logs q", "qwen\n"},
           {"complete -- job logs q", ""}}) {
    const CliResult result = controller.run(line);
    EXPECT_EQ(result.out, text) << line;
    EXPECT_EQ(result.status, 0) << line << "\n" << result.err;
  }
}

TEST(Reports, AsJson) {
  struct Field {
    const char* line;
    const char* pointer;
    const char* value;
  };
  const FakeController controller(kBusyCluster);
  for (
      const auto& [line, pointer, value] : std::initializer_list<Field>{
          {"status --json", "/nodes/0/state", R"("online")"},
          {"status --json", "/deployments/0/phase", R"("ready")"},
          {"status qwen --json", "/deployments/0/ranks/0/rank", "0"},
          {"top --once --json", "/deployments/0/name", R"("qwen")"},
          {"node list --json", "/nodes/0/deployments", R"(["qwen"])"},
          {"job list --json", "/jobs/0/phase", R"("succeeded")"},
          {"why qwen --json", "/phase", R"("failed")"},
          {"why qwen --json", "/failures/0/remedy", R"("free some")"},
          {"history qwen --json", "/revisions/0/start_seconds", "null"},
          {"history qwen --json", "/revisions/1/start_seconds", "75.0"},
          {"logs qwen --json", "/unix_ms", "5"},
          {"events --json", "/severity", R"("warning")"},
          {"alias list --json", "/aliases/0",
           R"({"api_key_secret":null,"defaults":{},"force":{"n":1},"model":"qwen","name":"coding","url":null})"},
          {"key list --json", "/keys/0/ends_with", R"("wxyz")"},
          {"secret list --json", "/secrets/0/outdated_in", R"(["qwen"])"},
          {"webhook list --json", "/webhooks/0/format", R"("ntfy")"},
          {"tuned list --json", "/files/0/sha256", R"("0123456789abcdef")"},
          {"bench list --json", "/experiments/0/phase", R"("running")"},
          {"token --json", "", R"({"expires_unix_ms":9,"token":"abc"})"},
          {"config --json unset expose", "",
           R"({"cors_origins":[],"expose":"cluster","hub_mirror":"http://mirror","llama_cpp_image":"","vllm_image":""})"}}) {
    const CliResult result = controller.run(line);
    ASSERT_EQ(result.status, 0) << line << "\n" << result.err;
    EXPECT_EQ(nlohmann::json::parse(result.out).at(nlohmann::json::json_pointer(pointer)).dump(), value) << line;
  }
}

TEST(Reports, AnEmptyListSaysHowToFillIt) {
  const FakeController controller;
  for (const auto& [line, advice] : {std::pair("status", "`sparkd run RECIPE`"),
                                     {"job list", "`sparkd job run`"},
                                     {"alias list", "`sparkd alias set NAME MODEL`"},
                                     {"key list", "`sparkd key create NAME`"},
                                     {"secret list", "`sparkd secret set NAME`"},
                                     {"webhook list", "`sparkd webhook add NAME URL`"},
                                     {"tuned list", "`sparkd tuned add PATH`"},
                                     {"tune list", "`sparkd bench`, `sparkd tune` or `sparkd optimize`"}})
    EXPECT_THAT(controller.run(line).out, HasSubstr(advice)) << line;
}

TEST(Reports, AMisspeltNameGetsASuggestion) {
  const FakeController controller(kBusyCluster);
  for (const auto& [line, meant] : {std::pair("status qwem", "`qwen`?"),
                                    {"job logs trian", "`train`?"},
                                    {"chat codign hi", "`coding`?"},
                                    {"bench qwem", "`qwen`?"}}) {
    const CliResult result = controller.run(line);
    EXPECT_EQ(result.status, 2) << line;
    EXPECT_THAT(result.err, HasSubstr(meant)) << line;
  }
}

TEST(Reports, AMissingControllerIsAFailureWithARemedy) {
  const CliResult result = run_cli({"status"});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, AllOf(HasSubstr("error: no controller answers"), HasSubstr("correct SPARKD_SOCKET")));
}

}  // namespace
}  // namespace sparkd::test
