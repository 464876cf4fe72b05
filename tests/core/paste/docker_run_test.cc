#include "core/model/secrets.h"
#include "core/shell/repair.h"
#include "tests/core/paste/machine.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(DockerRun, TakesEverySpellingOfDockersFlags) {
  const PastingMachine machine;
  const std::string line =
      "$ sudo -E docker container run -itd --rm=true --gpus=all -eA=1 -e=B=2 --env 'C=a b' -dp9000:9000 --ipc host "
      "--shm-size=2g --ulimit memlock=-1 -w /w -u 5:6 --cap-add SYS_NICE --net host i:1 vllm serve m -d --port 9000";
  const v1::Launch launch = machine.launch(line);
  EXPECT_EQ(launch.command(), "vllm serve m -d --port 9000");
  EXPECT_EQ(machine.env(line), (Values{{"A", "1"}, {"B", "2"}, {"C", "a b"}}));
  const v1::Sandbox& sandbox = launch.sandbox();
  EXPECT_EQ(fmt::format("{} {} {} {} {} {}", sandbox.image(), sandbox.host_ipc(), sandbox.shm_bytes() >> 30U,
                        sandbox.working_dir(), sandbox.user(), sandbox.capabilities(0)),
            "i:1 true 2 /w 5:6 SYS_NICE");
}

TEST(DockerRun, MountsKeepTheirMeaningOnANode) {
  EXPECT_THAT(
      PastingMachine().mounts("docker run -v ~/a:/a -v \"$HOME/b\":/b:ro,z -v $(pwd)/c:/c -v ../d:/d -v kept:/e -v /f "
                              "--mount type=bind,src=g,dst=/g,readonly --mount source=held,target=/h i vllm serve m"),
      ElementsAre("~/a:/a", "~/b:/b:ro", "/p/c:/c", "/d:/d", "kept:/e", "/p/g:/g:ro", "held:/h"));
}

TEST(DockerRun, TheImagesEntrypointIsAccountedFor) {
  const PastingMachine machine;
  for (const auto& [line, wanted] : std::vector<std::array<const char*, 2>>{
           {"vllm/vllm-openai gpt2", "vllm serve gpt2"},
           {"own/image --model m --max-model-len 9", "vllm serve m --max-model-len 9"},
           {"--entrypoint vllm vllm/vllm-openai serve m", "vllm serve m"},
           {"--entrypoint /bin/bash vllm/vllm-openai -c 'pip list && vllm serve m'", "pip list && vllm serve m"},
           {"--entrypoint '' vllm/vllm-openai /go.sh", "/go.sh"},
           {"ghcr.io/ggml-org/llama.cpp:server -m /f", "/app/llama-server -m /f --host 0.0.0.0"},
           {"own/llama-cpp -m /f.gguf", "/sparkd/image-entrypoint -m /f.gguf"},
           {"ollama/ollama", "ollama serve"},
           {"--gpus all own/server", "/sparkd/image-entrypoint"}})
    EXPECT_EQ(machine.command(std::string("docker run ") + line), wanted);
  EXPECT_THAT(machine.error("docker run -it vllm-node bash"), HasSubstr("only opens a shell"));
  EXPECT_THAT(machine.error("docker run -p 80:80 nginx"), HasSubstr("finds no engine"));
}

TEST(DockerRun, APublishedPortBecomesTheEnginesAndOpensNothing) {
  const PastingMachine machine;
  const auto served = [&](const std::string& line) {
    const Resolved resolved = must(machine.request("docker run " + line).resolve());
    EXPECT_NE(resolved.serving.expose(), v1::Serving::LAN);
    return fmt::format("{}:{}{}", resolved.launch.host(), resolved.launch.port(),
                       resolved.serving.expose() == v1::Serving::CLUSTER ? " closed" : "");
  };
  EXPECT_EQ(served("-p 81:8000 i vllm serve m"), ":81");
  EXPECT_EQ(served("-p 5:6 -p 0.0.0.0:81-82:90-91/tcp i vllm serve m --port 91"), ":82");
  EXPECT_EQ(served("-p 127.0.0.1:81:8000 i vllm serve m --host 0.0.0.0"), "127.0.0.1:81 closed");
  EXPECT_EQ(served("i vllm serve m"), ":8000 closed");
  EXPECT_EQ(served("--network host -p 81:8000 i vllm serve m"), ":8000");
  EXPECT_EQ(served("-p 81:90 -e P=90 i sh -c 'vllm serve m --port $P'"), ":81");
  EXPECT_EQ(served("-p 81:90 -e LLAMA_ARG_PORT=90 ghcr.io/ggml-org/llama.cpp:server"), ":81");
  EXPECT_EQ(served("-p 81:90 -e OLLAMA_HOST=0.0.0.0:90 ollama/ollama"), ":81");
  EXPECT_EQ(served("-p 81:90 i /start.sh"), ":90");
  EXPECT_THAT(machine.warnings("docker run -p 81:90 i /start.sh"), HasSubstr("stays on port 90"));
  EXPECT_THAT(machine.warnings("docker run -p 81:8000 i vllm serve m"), HasSubstr("`--expose lan`"));
}

TEST(DockerRun, SecretsReachTheEngineAndNoReport) {
  PastingMachine machine;
  machine.variables.insert({{"HF_TOKEN", "hf_one1"}, {"MY_API_KEY", "two$2"}});
  const std::string line = R"(docker run -e HF_TOKEN -e "H=Bearer $MY_API_KEY" i vllm serve m --x=$MY_API_KEY)";
  EXPECT_EQ(machine.env(line),
            (Values{{"HF_TOKEN", "hf_one1"}, {"MY_API_KEY", "two$2"}, {"H", "<Bearer ${MY_API_KEY}>"}}));
  const std::string shown = masked(machine.request(line).plan()).DebugString() + machine.warnings(line) +
                            must(machine.read(line)).recipes[0].origin.DebugString();
  EXPECT_THAT(shown, AllOf(Not(HasSubstr("one1")), Not(HasSubstr("two$2"))));

  const PastingMachine bare;
  EXPECT_EQ(bare.env("docker run -e HF_TOKEN=$(cat t) -e B_TOKEN=$A_TOKEN i vllm serve m"),
            (Values{{"HF_TOKEN", "<${HF_TOKEN}>"}, {"B_TOKEN", "<${A_TOKEN}>"}}));
  EXPECT_THAT(bare.command("docker run i vllm serve m --api-key $API_KEY"), HasSubstr("run sparkd secret set API_KEY"));
  EXPECT_THAT(bare.env("docker run -e 'HF_TOKEN=<your token>' i vllm serve m"), IsEmpty());
}

TEST(DockerRun, WhatIsLeftOutIsNamed) {
  const std::string said = PastingMachine().warnings(
      "docker rm -f a\ndocker run --restart always --cpus 4 --cap-drop ALL --gpus device=1 -p 5:6 -e a.b=c -e NOPE -v "
      "/x "
      "i vllm serve m $MORE\ndocker run redis");
  for (const char* name : {"docker rm", "--restart", "--cpus", "--cap-drop", "--gpus", "-p 5:6", "a.b", "NOPE", "-v /x",
                           "$MORE", "the container 2"})
    EXPECT_THAT(said, HasSubstr(name));
}

TEST(DockerRun, SlipsAreRefusedWithTheirLine) {
  const PastingMachine machine;
  for (const auto& [text, phrase] : std::vector<std::array<const char*, 2>>{
           {"\n\ndocker run --gpus all\n  -p 1:1 i vllm serve m", "f:3: a line starts with the flag -p"},
           {"docker run -e HF_TOKEN=<token> -p 1:1 i vllm serve m", "<token> stands for a value"},
           {"docker run \u2013-gpus all i vllm serve m", "typographic"},
           {"docker run --max-model-len 5 i vllm serve m", "has no flag --max-model-len"},
           {"docker run --gpus all", "names no image"},
           {"docker run -v $DIR:/m i vllm serve m", "not set here: $DIR"},
           {"docker run i vllm serve $(ls)", "runs nothing to find out $(ls)"},
           {"if x; then M=a; else M=b; fi\ndocker run i vllm serve $M", "which branch sets $M"},
           {"f() { f; }\nf\ndocker run i vllm serve m", "more than 8 deep"},
           {"docker run --name a i vllm serve m\ndocker run --name b i vllm serve n", "several engines: a, b"},
           {"#!/bin/sh\nvllm serve m", "--launch-script"}})
    EXPECT_THAT(machine.error(text), HasSubstr(phrase));
}

TEST(DockerRun, AScriptIsFollowedAsBashWould) {
  PastingMachine machine;
  machine.name = "bin/start.sh";
  machine.variables["LEN"] = "7";
  machine.files["/p/bin/site.env"] = "export IMAGE=site/i\r\n";
  const std::string script = R"sh(#!/usr/bin/env bash
set -euo pipefail
HERE="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
[ -f "$HERE/site.env" ] && source "$HERE/site.env"
MODEL="${1:-org/m}"; : "${PORT:=81}"
while [[ $# -gt 0 ]]; do case "$1" in
  --port) PORT=$2; shift 2 ;;
esac; done
usage() { MODEL=wrong; exit 1; }
start() {
  local flags=(--max-model-len "${LEN:-1}" # The length.
    --x 'a b')
  if [ -z "${EAGER:-}" ]; then flags+=(--y); else flags+=(--z); fi
  [[ -n "${EAGER:-}" && "$PORT" = 81 ]] && flags+=(--w)
  ID=$(docker run -d -v "$HERE/../m:/m" `# A comment.` \
    --user "$(id -u):$(id -g)" "$IMAGE" vllm serve "$1" --port $PORT "${flags[@]}" ${KEY:+--api-key "$KEY"})
}
start "$MODEL" "$@"
)sh";
  for (const std::string& saved : {script, "\xef\xbb\xbf" + replace_all(script, "\n", "\r\n")}) {
    const v1::Launch launch = machine.launch(saved);
    EXPECT_EQ(launch.command(), "vllm serve org/m --port 81 --max-model-len 7 --x 'a b' --y");
    EXPECT_EQ(launch.sandbox().image() + " " + launch.sandbox().user(), "site/i $SHELL_USER");
    EXPECT_THAT(machine.mounts(saved), ElementsAre("/p/m:/m"));
  }
  EXPECT_EQ(machine.command("docker run -d --name a i sleep infinity\ndocker exec -it a bash -c 'vllm serve m'"),
            "vllm serve m");
  EXPECT_EQ(machine.command("```bash\ndocker run `\n i vllm serve m\n```"), "vllm serve m");
}

TEST(DockerRun, FunctionsAndSubshellsKeepTheirScopeAndEndWhereBashDoes) {
  const PastingMachine machine;
  const std::string line = "\ndocker run -v \"$PWD/models:/m\" i vllm serve $M \"$@\"";
  for (const char* script :
       {"f(){ local M=a/wrong; }; M=a/right; f", "f(){ declare -g M=a/right; }; M=a/wrong; f",
        "M=a/right; ( M=a/wrong )", "M=a/right; f(){ ( M=a/wrong ); }; f",
        "M=a/right # (\n( case x in y) ;; esac; cat <<E\n1) a\nE\nM=a/wrong )",
        "pick(){ [ -z \"$X\" ] && return 0; M=a/wrong; }; M=a/right; pick",
        "die(){ exit 1; }; x || die; y || exit 1; ( die ); M=a/right", "f(){ x && return; exit 1; }; f; M=a/right",
        "(( $# == 0 )) || exit 1; [ $EUID -ne 0 ] && exit 1; M=a/right"})
    EXPECT_EQ(machine.command(script + line), "vllm serve a/right") << script;
  EXPECT_THAT(machine.mounts("M=m; (cd /tmp && git pull)" + line), ElementsAre("/p/models:/m"));
  EXPECT_EQ(machine.command("M=m; set -e; set -- --enforce-eager" + line), "vllm serve m --enforce-eager");
  EXPECT_EQ(machine.command("docker run i vllm serve a/right\nexit 0" + line), "vllm serve a/right");
  EXPECT_THAT(machine.error("M=m; f(){ exit 0; }\nf" + line), HasSubstr("f:2: the script exits here"));
  EXPECT_THAT(machine.error("f(){ x && return; M=b; }; M=a; f" + line), HasSubstr("which branch sets $M"));
}

TEST(DockerRun, AStepInTheContainerIsNamedByItsProgram) {
  for (const char* step : {"pip install -U transformers", "bash -c 'A=b pip install x'"}) {
    const std::string script =
        fmt::format("docker run -d --name a i sleep infinity\ndocker exec a {}\ndocker exec a vllm serve a/b", step);
    EXPECT_EQ(PastingMachine().command(script), "vllm serve a/b");
    EXPECT_THAT(PastingMachine().warnings(script), AllOf(HasSubstr("docker exec … pip"), HasSubstr("a mod")));
  }
}

TEST(DockerRun, ASecretWhoseNameIsTakenGetsAnother) {
  PastingMachine machine;
  machine.variables["API_KEY"] = "one1";
  const std::string line = R"(docker run -e API_KEY=other i vllm serve m --header "Bearer ${API_KEY}")";
  EXPECT_EQ(machine.command(line), R"(vllm serve m --header 'Bearer '"${PASTED_API_KEY}")");
  EXPECT_EQ(machine.env(line), (Values{{"API_KEY", "other"}, {"PASTED_API_KEY", "one1"}}));
  EXPECT_THAT(masked(machine.request(line).plan()).DebugString(), Not(HasSubstr("one1")));
}

TEST(DockerRun, AFileOfVariablesIsTakenAsItStands) {
  PastingMachine machine;
  machine.files["/p/e"] = "# no\nA=\"q\" # c\n B=$x\nC=1\nHOME\n";
  EXPECT_EQ(machine.env("docker run -e C=2 --env-file e i vllm serve m"),
            (Values{{"A", "\"q\" # c"}, {"B", "$x"}, {"C", "2"}, {"HOME", "/home/u"}}));
}

TEST(DockerRun, AsARecipesCommandKeepsItsPlaceholders) {
  Request request(R"(model: org/m
container: i:1
defaults: {port: 81, size: 2g, more: --a --b}
env: {A: b}
command: |
  docker run --shm-size {size} -p {port}:{port} -e C=$A {container} \
    vllm serve {model} --port {port} {more} --x '{{"k": 1}}'
)");
  const Pasted over = must(read_docker_command(request.bundle, {})).value();
  Request whole = Request(over.recipes[0].document.text()).based_on(request.bundle.recipe(0).text());
  EXPECT_EQ(whole.set("port", "82").command(), R"(vllm serve org/m --port 82 --a --b --x '{"k": 1}')");
  EXPECT_EQ(whole.launch().sandbox().shm_bytes(), uint64_t{2} << 30U);
  EXPECT_EQ(environment_of(whole.plan().ranks(0)).at("C"), "b");
  EXPECT_THAT(whole.warnings(), IsEmpty());
  for (const char* other :
       {"command: docker run redis; vllm serve m", "executor: local\ncommand: docker run i vllm serve m"})
    EXPECT_FALSE(must(read_docker_command(Request(other).bundle, {})));
}

TEST(DockerRun, EveryWordAndValueArrivesUnchanged) {
  for_all([] {
    const std::string word =
        "w" + text_from({"a", " ", "'", "\"", "$", "{b}", "{{", "}", "\\", "#", "\u00e9", "${c}", "\n", "`", "&", ":"});
    const PastingMachine machine;
    const std::string line = fmt::format("docker run -e V={0} i vllm serve m --x {0}", shell_quote(word));
    RC_PRE(repair_continuations(line) == line);
    RC_ASSERT(machine.env(line).at("V") == word);
    RC_ASSERT(must(scan_shell(machine.command(line))).statements.at(0).back().value == word);
  });
}

TEST(DockerRun, AnyScriptGivesARecipeOrAnErrorWithARemedy) {
  for_all(
      [] {
        const Result<Pasted> pasted = PastingMachine().read("#!\n" + text_from({"docker run ", "docker exec ",
                                                                                "i ",          "vllm serve m ",
                                                                                "-e ",         "-v ",
                                                                                "-p ",         "1:2 ",
                                                                                "A=",          "$A",
                                                                                "${A:-",       "}",
                                                                                "$(",          ")",
                                                                                "(",           "'",
                                                                                "\"",          "\n",
                                                                                "if ",         "then ",
                                                                                "fi ",         "f() { ",
                                                                                "} ",          "f ",
                                                                                "&& ",         "[ ",
                                                                                "] ",          "for ",
                                                                                "do ",         "done ",
                                                                                "bash -c ",    "\"$@\" ",
                                                                                "~",           "`",
                                                                                "\\",          "$'",
                                                                                "! ",          "eval "}));
        if (!pasted && pasted.error().kind == Error::Kind::kBadInput) RC_ASSERT(!pasted.error().remedy.empty());
      },
      2000);
}

}  // namespace
}  // namespace sparkd::test
