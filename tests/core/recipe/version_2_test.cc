// The newer keys of version 2.
#include "tests/support/plans.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

using namespace core;

Request with(const std::string& more) {
  return Request("model: org/m\ncommand: vllm serve {model}\n" + more);
}

TEST(Include, MergesMapsReplacesValuesAndDeletesNulls) {
  Request request(R"(
include: base
defaults: {b: {new: 1}, c: null}
env: {GONE: null}
executor_config: {cap_add: [B]}
overrides: [{when: {tp: 1}, env: {LAST: child}}]
)");
  request.based_on(R"(
command: vllm serve {a} "{b}"
defaults: {a: 1, b: {old: 1}, c: 3, typo: 1}
env: {GONE: 1, KEPT: 1}
executor_config: {cap_add: [A], ipc: host}
overrides: [{when: {tp: 1}, env: {LAST: base, FIRST: base}}]
)");
  const v1::Launch launch = request.launch();
  EXPECT_EQ(launch.command(), R"(vllm serve 1 "{'new': 1}")");
  EXPECT_THAT(launch.sandbox().capabilities(), ElementsAre("B"));
  EXPECT_TRUE(launch.sandbox().host_ipc());
  Strings env;
  for (const v1::Variable& it : launch.env()) env.push_back(it.name() + "=" + it.value());
  EXPECT_THAT(env, ElementsAre("FIRST=base", "KEPT=1", "LAST=child"));
  EXPECT_THAT(request.warnings(), ElementsAre(HasSubstr("base.yaml:3: `typo`")));
}

TEST(Overrides, MatchAsSparkrunDocuments) {
  const std::vector<std::pair<std::string, bool>> cases{
      {"{tp: 2}", true},
      {"{tp: [1, 4]}", false},
      {"{tp: {gte: 2, lt: 4}, pp: 1}", true},
      {"{nodes: {gt: 2}}", false},
      {"{tp: '2.0'}", true},
      {"{accelerator: GB10, arch: sm_121, platform: dgx-spark, vendor: nvidia}", true},
      {"{capability: unified-memory, memory_gb: {gt: 100}}", true},
      {"{runtime: vllm-distributed, runtime_family: {not_in: [sglang]}}", true},
      {"{config: {mode: FAST}}", true},
      {"{config: {flag: 1}}", false},
      {"{config: {flag: true}}", true},
      {"{config: {absent: {ne: 1}}}", true},
      {"{config: {absent: {lt: 1}}}", false}};
  for (const auto& [when, expected] : cases) {
    Request request =
        with(fmt::format("defaults: {{flag: true, mode: slow}}\noverrides: [{{when: {}, container: matched}}]", when));
    EXPECT_EQ(request.set("tensor_parallel", "2").set("mode", "fast").launch().sandbox().image() == "matched", expected)
        << when;
  }
}

TEST(Overrides, LaterOnesWinAndTheCommandLineBeatsAll) {
  Request request(
      "command: vllm serve {a} {b}\ndefaults: {a: 0, b: 0}\noverrides:\n- {when: {tp: 1}, defaults: {a: 1, b: 1}}\n- "
      "{when: {arch: sm_121}, defaults: {a: 2, b: 2}}");
  EXPECT_EQ(request.set("b", "user").command(), "vllm serve 2 user");
  request.node.Clear();
  EXPECT_EQ(request.command(), "vllm serve 1 user");
}

TEST(Overrides, WhatCannotBeUnderstoodIsSaid) {
  EXPECT_THAT(with("overrides: [{when: {nodez: 1}, container: x}]").warnings(),
              ElementsAre(HasSubstr(
                  "r.yaml:3: unknown selector `nodez`, so the override is not applied; did you mean `nodes`?")));
  EXPECT_THAT(with("overrides: [{when: {tp: {above: 1}, arch: {gt: 1}}, container: x}]").warnings(),
              ElementsAre(HasSubstr("unknown operator"), HasSubstr("numbers only")));
  EXPECT_THAT(with("overrides: [{container: x}]").error(), HasSubstr("with a `when`"));
  EXPECT_THAT(with("overrides: [{when: {tp: 1}, defaults: {tensor_parallel: 2}}]").error(),
              HasSubstr("cannot set `tensor_parallel`"));
}

TEST(Tokens, AreFilledOnceAndOnlyInTheRecipesVariables) {
  Request request = with(R"(
defaults: {n: 2, u: "x{n}", t: true, sly: "{launch.node_rank}"}
env:
  A: '{"a":{config.n}} {config.u} {config.t} {config.model} {config.sly}'
  B: '{{config.n}} {{launch.node_rank}} ${config.n} {n}'
  C: '{launch.node_rank}/{launch.num_nodes} {launch.node_host} {launch.cluster_id}'
  D: '{launch.model_path} {launch.runtime_cache_dir}'
)");
  const v1::RankPlan rank = request.set("tensor_parallel", "2").env("E", "{config.n}").plan().ranks(1);
  Environment env = environment_of(rank);
  EXPECT_EQ(env["A"], R"({"a":2} x{n} True org/m {launch.node_rank})");
  EXPECT_EQ(env["B"], "{config.n} {launch.node_rank} ${config.n} {n}");
  EXPECT_EQ(env["C"], "1/2 192.0.2.2 demo");
  EXPECT_EQ(env["D"], "${SPARKD_MODEL_PATH} /cache/runtime");
  EXPECT_EQ(env["E"], "{config.n}");
  EXPECT_TRUE(rank.spec().models(0).required());
  EXPECT_EQ(rank.spec().sandbox().mounts(0).source(), "~/.cache/sparkrun/runtime-cache/org-m");
}

TEST(Tokens, OneThatCannotBeFilledIsAnError) {
  for (const char* token :
       {"{config.none}", "{config.list}", "{config.n:>3}", "{launch.nothing}", "{launch.runtime_cache_dir}"}) {
    EXPECT_THAT(
        with(fmt::format("runtime_cache: false\ndefaults: {{n: 1, list: [1]}}\nenv: {{A: '{}'}}", token)).error(),
        HasSubstr(token));
  }
}

TEST(DottedOptions, SetOneFieldOfAMapOrOfJsonText) {
  for (const char* value : {"{a: {b: 1}, n: 2}", R"('{"a": {"b": 1}, "n": {n}}')"}) {
    Request request(fmt::format("command: vllm serve m '{{s}}'\ndefaults: {{n: 2, s: {}}}", value));
    EXPECT_EQ(request.set("s.a.c", "[1]").set("s.t", "yes").set("s.w", "word").command(),
              R"(vllm serve m '{"a":{"b":1,"c":[1]},"n":2,"t":true,"w":"word"}')");
  }
  EXPECT_THAT(with("defaults: {s: 1}").set("s.a", "1").error(), HasSubstr("-o s.a: there is no map"));
}

TEST(Readiness, ShapesTheProbe) {
  const v1::Probe probe = with(
                              "readiness: {port_timeout_s: 5, health_timeout_s: -1, inference_prompt: 'a \"b\"', "
                              "inference_style: anthropic-messages-stream-v1}")
                              .plan()
                              .ranks(0)
                              .release()
                              .probe();
  ASSERT_EQ(probe.requests_size(), 1);
  EXPECT_EQ(probe.requests(0).path(), "/v1/messages");
  EXPECT_THAT(probe.requests(0).body(), HasSubstr(R"("content":"a \"b\"")"));
  EXPECT_EQ(probe.deadlines().listening_s(), 5);
  EXPECT_EQ(probe.deadlines().listing_s(), 0);
  EXPECT_THAT(with("readiness: {inference: false}").plan().ranks(0).release().probe().requests(), IsEmpty());
}

TEST(Models, ExtraOnesGoToTheirRanks) {
  const v1::Plan plan = with(R"(
defaults: {draft: org/draft}
distribution_config:
  models: {entries: [{name: "{model}", allow_patterns: "*.safetensors"}]}
  additional_models: [{name: "{draft}", revision: v2, target: [1]}]
)")
                            .set("tensor_parallel", "2")
                            .plan();
  ASSERT_EQ(plan.ranks(0).spec().models_size(), 1);
  EXPECT_THAT(plan.ranks(0).spec().models(0).allow_patterns(), ElementsAre("*.safetensors"));
  EXPECT_EQ(plan.ranks(1).spec().models(1).repository(), "org/draft");
  EXPECT_EQ(plan.ranks(1).spec().models(1).revision(), "v2");
}

TEST(Models, AFolderIsMountedOnlyIfTheRecipeNamesItAndNothingHoldsIt) {
  const auto placed = [](const std::string& recipe) {
    const v1::Launch launch = Request(recipe).launch();
    std::string text = launch.model_folder();
    for (const v1::Mount& mount : launch.sandbox().mounts()) text += " " + mount.source() + ":" + mount.target();
    return text;
  };
  EXPECT_EQ(placed("model: /data/m/"), "/data/m /data/m:/data/m");
  EXPECT_EQ(placed("model: ~/m"), "~/m ~/m:/root/m");
  EXPECT_EQ(placed("model: /hf/models--a/snapshots/1"), "/hf/models--a/snapshots/1 /hf/models--a:/hf/models--a");
  EXPECT_EQ(placed("model: /hub/models--a/snapshots/1"), "/hub/models--a/snapshots/1 /hub:/hub");
  EXPECT_EQ(placed("command: vllm serve /models/m\nexecutor_config: {volumes: '/data:/models/'}"),
            "/data/m /data:/models");
  EXPECT_EQ(placed("command: vllm serve /in/the/image"), "");
  EXPECT_EQ(placed("model: /root/.cache/huggingface/m"), "");
  EXPECT_EQ(with("cluster_config: {resolved_model_path: /data/m}").command(),
            "vllm serve /data/m --served-model-name org/m");
}

TEST(Images, LocalNamesResolveAsTheirToolsDo) {
  const auto traced = [](const std::string& more) {
    const v1::Sandbox sandbox = with(more).launch().sandbox();
    return sandbox.image_source() + sandbox.image_advice();
  };
  EXPECT_EQ(traced("recipe_version: 1\ncontainer: vllm-node-tf5\nbuild_args: [--tf5]"), "eugr/spark-vllm:latest");
  EXPECT_EQ(traced("container: vllm-node-b12x"), "ghcr.io/spark-arena/dgx-vllm-eugr-nightly-b12x:latest");
  EXPECT_THAT(traced("container: vllm-node-mxfp4"), HasSubstr("sparkd image build"));
  EXPECT_THAT(must(Request("container: vllm-node-mxfp4\nmodel: m").resolve()).build_arguments,
              ElementsAre("--exp-mxfp4"));
  EXPECT_THAT(traced("container: vllm-node\nruntime_config: {build_args: [--apply-vllm-pr, 1]}"),
              HasSubstr("built from source"));
  EXPECT_THAT(traced("container: vllm-own"), HasSubstr("author's own build"));
  EXPECT_EQ(traced("container: vllm-node\npull_image: true"), "");
  EXPECT_EQ(traced("container: localhost:5000/a/b@sha256:" + std::string(64, 'a')), "");
  EXPECT_THAT(with("container: a/b@sha256:abc").error(), HasSubstr("not the name of an image"));
}

TEST(Hosts, CanHaveTheirOwnRankAndImage) {
  Request request = with(
      "container: usual\ncontainers: [{host: 192.168.100.2, image: special}]\nlayout: {placements: [{host: b, ranks: "
      "[1]}, {host: a, ranks: [0]}]}");
  EXPECT_THAT(request.launch().pinned_nodes(), ElementsAre("a", "b"));
  const v1::Plan plan = request.set("tensor_parallel", "2").plan();
  EXPECT_EQ(plan.ranks(0).spec().sandbox().image(), "usual");
  EXPECT_EQ(plan.ranks(1).spec().sandbox().image(), "special");
}

TEST(LocalExecutor, TakesAnEnvironmentBuilderAndAPrefix) {
  const v1::Launch launch = with(
                                "executor: local\nbuilder: uv-venv\nbuilder_config: {requirements: ['vllm>=1'], "
                                "venv_path: ~/v}\nexecutor_config: {command_prefix: nice -n 5}")
                                .launch();
  EXPECT_EQ(launch.before(0).text(),
            "uv venv --allow-existing ~/v && uv pip install --python ~/v/bin/python 'vllm>=1'");
  EXPECT_THAT(launch.prelude(), ElementsAre(". ~/v/bin/activate"));
  EXPECT_EQ(launch.command(), "nice -n 5 vllm serve org/m");
}

TEST(Keys, ThatCannotBeHonouredGetAWarningWithTheirLine) {
  for (const char* key :
       {"scheduler: greedy", "min_sparkrun_version: 0.10.0", "builder: other", "builder_config: {rebuild: true}",
        "stop_after_post: true", "executor_config: {network: bridge}", "executor_config: {restart_policy: always}",
        "executor_config: {entrypoint: x}", "runtime_cache: {prune: {enabled: true}}", "readiness: {port_timeout: 1}",
        "sparkd: {x: 1}", "runtime_config: {x: 1}", "env: {A: }"}) {
    EXPECT_THAT(with(key).warnings(), ElementsAre(::testing::StartsWith("r.yaml:3: "))) << key;
  }
}

// A value of any shape, under any key that sparkd reads, gives a plan or a whole error.
TEST(Keys, TakeValuesOfAnyShape) {
  const Strings keys = words_of(
      "model model_revision runtime container command defaults env mods overrides when config tp readiness "
      "executor_config executor volumes ulimit labels "
      "devices user pre_exec post_exec copy dest timeout distribution_config models entries name target layout "
      "placements host ranks containers image "
      "runtime_cache dir mmproj builder builder_config requirements cluster_config resolved_model_path port "
      "tensor_parallel data_parallel served_model_name");
  const Strings scalars{"1",
                        "2",
                        "-1",
                        "no",
                        "~",
                        "''",
                        "x",
                        "/",
                        "a/b:c",
                        "'{model}'",
                        "'{launch.model_path}'",
                        "'{config.port}'",
                        "sglang",
                        "llama-cpp",
                        "atlas",
                        "trtllm",
                        "ollama",
                        "generic",
                        "vllm-ray",
                        "uv-venv",
                        "local",
                        "\"'\"",
                        "llama-server -hf",
                        "vllm serve"};
  const std::function<std::string(int)> value = [&](int depth) -> std::string {
    const int shape = depth == 0 ? 0 : *rc::gen::inRange(0, 4);
    if (shape < 2) return *rc::gen::resize(100, rc::gen::elementOf(scalars));
    return shape == 2 ? "[" + value(depth - 1) + "]"
                      : fmt::format("{{{}: {}}}", *rc::gen::resize(100, rc::gen::elementOf(keys)), value(depth - 1));
  };
  for_all(
      [&] {
        std::string text = "model: org/m\n";
        for (int line = 0; line < 3; ++line)
          text += fmt::format("{}: {}\n", *rc::gen::resize(100, rc::gen::elementOf(keys)), value(3));
        const Request request(text);
        RC_LOG() << text;
        const Result<Resolved> resolved = request.resolve();
        RC_LOG() << error_of(resolved);
        if (resolved) {
          RC_ASSERT(!request.plan().ranks(0).release().command().empty());
        } else {
          const Error& error = resolved.error();
          RC_ASSERT(error.kind == Error::Kind::kBadInput && !error.place.empty() && !error.remedy.empty());
        }
      },
      5000);
}

}  // namespace
}  // namespace sparkd::test
