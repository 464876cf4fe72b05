#include "core/paste/docker_run.h"
#include "tests/core/paste/machine.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

using namespace core;

std::string one_service(const std::string& keys) {
  return "services:\n  s:\n    image: vllm/vllm-openai\n    " + replace_all(keys, "\n", "\n    ") + "\n";
}

TEST(Compose, CommandsAreSplitAsComposeDoes) {
  const PastingMachine machine;
  for (const auto& [keys, wanted] : std::vector<std::array<const char*, 2>>{
           {"command: [m, --x, 0.90, --y, on, --z, true, 010, '{\"a\":{\"b\":1}}']",
            R"(vllm serve m --x 0.90 --y on --z true 010 '{"a":{"b":1}}')"},
           {"command: |\n  --model m\n  --x 'a  b' \"c\\\"d\"", R"(vllm serve m --x 'a  b' 'c"d')"},
           {"command: >\n  m \\\n  --x 1 \\\n    --y", "vllm serve m --x 1 --y"},
           {"entrypoint: python3 -m vllm.entrypoints.openai.api_server\ncommand: [--model, m]",
            "python3 -m vllm.entrypoints.openai.api_server --model m"},
           {"entrypoint: [/bin/sh, -c]\ncommand:\n- |\n  A=$${B:-1}\n  vllm serve m --x $$A",
            "A=${B:-1}\nvllm serve m --x $A"},
           {"entrypoint: []\ncommand: /go.sh $$A", "/go.sh '$A'"},
           {"command: m 2>log && true", "vllm serve m"}})
    EXPECT_EQ(machine.command(one_service(keys)), wanted);
  for (const char* pasted : {"command: m \u2013-x", "command: m\u00a0--x"})
    EXPECT_THAT(machine.error(one_service(pasted)), HasSubstr("typographic"));
  EXPECT_THAT(machine.warnings(one_service("command: m && true")), HasSubstr("command from `&&` on: left out"));
}

TEST(Compose, ASecretWhoseNameIsTakenGetsAnother) {
  PastingMachine machine;
  machine.variables.insert({{"HFT", "hf_one1"}, {"HF_TOKEN", "hf_two2"}});
  EXPECT_EQ(machine.env(one_service("command: m\nenvironment:\n  HF_TOKEN: ${HFT}\n  AUTH: Bearer ${HF_TOKEN}")),
            (Values{{"HF_TOKEN", "hf_one1"}, {"PASTED_HF_TOKEN", "hf_two2"}, {"AUTH", "<Bearer ${PASTED_HF_TOKEN}>"}}));
}

TEST(Compose, VariablesComeFromTheShellAndThenFromDotEnv) {
  PastingMachine machine;
  machine.variables.insert({{"A", "shell"}, {"EMPTY", ""}});
  machine.files["/p/.env"] =
      "\xef\xbb\xbf# c\r\nA=file\r\nexport B = \"x\\n$A\" # c\r\nC='$A'\r\nD=a#b # c\r\nD=${D}!\r\n";
  machine.files["/p/more"] = "F=file\nG=${B:+set}\nH=file";
  const std::string file = one_service(R"(env_file: [more, {path: absent, required: false}]
environment:
  A:
  B: $B
  C: ${C} $$ $1
  D: "${D}"
  E: ${EMPTY:-1}${EMPTY-2}${NO:-${NO-{"a":{}}}}${NO}
  H: 22:22
  UNSET:)");
  EXPECT_EQ(machine.env(file), (Values{{"A", "shell"},
                                       {"B", "x\nshell"},
                                       {"C", "$A $ $1"},
                                       {"D", "a#b!"},
                                       {"E", R"(1{"a":{}})"},
                                       {"F", "file"},
                                       {"G", "set"},
                                       {"H", "22:22"}}));
  EXPECT_THAT(machine.warnings(file), AllOf(HasSubstr("$NO: not set"), HasSubstr("environment UNSET: left out")));
  EXPECT_THAT(machine.error(one_service("command: ${M:?name it}")), HasSubstr("f:4: $M must be set: name it"));
  EXPECT_THAT(machine.error(one_service("command: ${M/a/b}")), HasSubstr("cannot fill in"));
  EXPECT_THAT(machine.error(one_service("env_file: no")), HasSubstr("no file /p/no"));
  machine.files["/p/.env"] = "A=1\nB='2";
  EXPECT_THAT(machine.error(file), HasSubstr("/p/.env:2: a quote is never closed"));
}

TEST(Compose, VolumesAndPortsHaveALongAndAShortForm) {
  const PastingMachine machine;
  const std::string file = one_service(R"(ports: [{target: 8000, published: "81", host_ip: 127.0.0.1}]
secrets: [key]
volumes:
  - ./a:/a:ro
  - ${HOME}/b:/b
  - own:/c
  - {type: bind, source: d, target: /d, read_only: true}
  - {type: volume, source: outer, target: /e}
  - named:/f
  - disk:/g)") + R"(name: My App
secrets: {key: {file: key.txt}}
volumes:
  own:
  outer: {external: true}
  named: {name: kept}
  disk: {driver_opts: {type: none, o: bind, device: /disk}}
)";
  EXPECT_THAT(machine.mounts(file), ElementsAre("/p/key.txt:/run/secrets/key:ro", "/p/a:/a:ro", "~/b:/b",
                                                "myapp_own:/c", "/p/d:/d:ro", "outer:/e", "kept:/f", "/disk:/g"));
  EXPECT_EQ(machine.request(file).plan().endpoint(), "http://127.0.0.1:81");
}

TEST(Compose, AServiceIsMergedFromAnchorsBasesAndTheOverrideFile) {
  PastingMachine machine;
  machine.name = "compose.yaml";
  machine.files["/p/base/b.yaml"] = R"(services:
  b: {image: i:1, command: old, volumes: ['./m:/m', './n:/n'], environment: [A=1, B=1, C=1], cap_add: [X], shm_size: 1g})";
  machine.files["/p/compose.override.yaml"] =
      "services: {s: {environment: {C: 3}, cap_add: !reset [], ports: !override ['82:8000']}}";
  const std::string file = R"(x-env: &env {B: 2}
x-all: &all {ipc: host, ports: ['81:8000']}
services:
  s:
    <<: *all
    extends: {file: base/b.yaml, service: b}
    command: vllm serve m
    environment: {<<: *env}
    volumes: ['./n:/n']
    ulimits: {memlock: -1, nofile: {soft: 1, hard: 2}}
    deploy: {replicas: 2, resources: {limits: {memory: 1G}}}
)";
  const Resolved resolved = must(machine.request(file).resolve());
  const v1::Sandbox& sandbox = resolved.launch.sandbox();
  EXPECT_EQ(resolved.launch.command(), "vllm serve m --port 82");
  EXPECT_EQ(machine.env(file), (Values{{"A", "1"}, {"B", "2"}, {"C", "3"}}));
  EXPECT_THAT(machine.mounts(file), ElementsAre("/p/base/m:/m", "/p/n:/n"));
  EXPECT_EQ(fmt::format("{} {} {} {} {}", sandbox.host_ipc(), sandbox.capabilities_size(), sandbox.ulimits(1).hard(),
                        sandbox.memory_bytes() >> 30U, resolved.replicas),
            "true 0 2 1 2");
  EXPECT_EQ(must(machine.read(file)).recipes[0].name, "s");
  EXPECT_THAT(machine.error(one_service("extends: s")), HasSubstr("in a cycle"));
}

TEST(Compose, TheEngineIsPickedOutOfSeveralServices) {
  PastingMachine machine;
  machine.files["/p/sub/i.yaml"] = "services: {db: {image: postgres, environment: ['P=${P:?}']}}";
  const std::string file = R"(include: [sub/i.yaml]
services:
  ui: {image: ghcr.io/open-webui/open-webui:ollama, gpus: all}
  a: {image: i, command: vllm serve a -tp 2, depends_on: [db], restart: always, healthcheck: {test: x}, sysctls: [a=b]}
  a2: {image: i, command: vllm serve a -tp 2 --node-rank 1 --headless}
  b: {image: i, command: llama-server -m b, profiles: [night]}
)";
  EXPECT_EQ(machine.launch(file).node_count(), 2);
  for (const char* name :
       {"service db", "service ui", "service a2", "service b", "depends_on", "restart", "healthcheck", "sysctls"})
    EXPECT_THAT(machine.warnings(file), HasSubstr(name));
  EXPECT_EQ(machine.request(file, "b").launch().engine(), "llama-cpp");
  machine.variables["COMPOSE_PROFILES"] = "x,night";
  EXPECT_THAT(machine.error(file), HasSubstr("several engines: a, b; name one, as in 'f#a'"));
  EXPECT_EQ(must(machine.read(file, "", Parts::kAll)).recipes.size(), 2);
  EXPECT_THAT(machine.error("services: {db: {image: postgres}}"), HasSubstr("finds no engine in this Compose file"));
  EXPECT_EQ(machine.launch("services: {S: {build: ., command: vllm serve m}}").sandbox().image(), "p-s");
}

TEST(Compose, ReadsTheSameHoweverItWasSaved) {
  const PastingMachine machine;
  const std::string file = one_service("command: >\n  m\n  --x 1\nports:\n  - 81:8000");
  std::string wide = "\xff\xfe";
  for (const char letter : file) wide += std::string{letter, '\0'};
  for (const std::string& saved :
       {"\xef\xbb\xbf" + replace_all(file, "\n", "\r\n"), wide, "---\n" + file + "...\n",
        std::string(R"({"services":{"s":{"image":"vllm/vllm-openai","command":"m --x 1","ports":["81:8000"]}}})")})
    EXPECT_EQ(machine.command(saved), "vllm serve m --x 1 --port 81");
}

TEST(Compose, QuotedWordsAreSplitIntoThemselves) {
  for_all([] {
    const auto word = [] { return text_from({"a", " ", "'", "\"", "\\", "&", "#", "{", "\t"}); };
    const Strings words{word(), word()};
    std::string cut;
    const std::string text = shell_quote(words[0]) + "\n" + shell_quote(words[1]);
    RC_ASSERT(must(split_words(text, &cut)) == words && must(split_words(text)) == words);
  });
}

TEST(Compose, AnyShapeOfAKeyGivesARecipeOrAnErrorWithItsPlace) {
  for_all(
      [] {
        const std::string key =
            *rc::gen::elementOf(words_of("command entrypoint environment env_file ports volumes devices secrets "
                                         "ulimits deploy extends gpus labels user"));
        const std::string value = *rc::gen::elementOf(Strings{"",
                                                              "a",
                                                              "1",
                                                              "''",
                                                              "[]",
                                                              "{}",
                                                              "[[]]",
                                                              "[{}]",
                                                              "[~]",
                                                              "['']",
                                                              "{a: {}}",
                                                              "{a: [1]}",
                                                              "['a:b:c:d']",
                                                              "[':']",
                                                              "${",
                                                              "'\"'",
                                                              "[{target: 1}]",
                                                              "{resources: 1}",
                                                              "{service: []}",
                                                              "!reset"});
        const Result<Pasted> pasted = PastingMachine().read(one_service(key + ": " + value));
        if (!pasted) RC_ASSERT(pasted.error().place.starts_with("f") && !pasted.error().remedy.empty());
      },
      600);
}

}  // namespace
}  // namespace sparkd::test
