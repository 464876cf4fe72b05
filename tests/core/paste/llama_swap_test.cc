#include "tests/core/paste/machine.h"

namespace sparkd::test {
namespace {

using namespace core;

constexpr const char* kSwapFile = R"(startPort: 9000
globalTTL: 60
apiKeys: [sk-hidden]
macros:
  ctx: 4096
  server: |
    # The newest build.
    bin/llama-server --port ${PORT} -c ${ctx}
models:
  "Small: Q4":
    macros: {ctx: 512, warm: 0.5}
    cmd: |
      ${server} \
      # -ngl ${gone}
      -m "${env.HOME}/a b.gguf" --alias '${MODEL_ID}' --x {"a":1}
    env: [CUDA_VISIBLE_DEVICES=0]
    aliases: [gpt-4o]
    filters:
      stripParams: top_p
      setParams: {temperature: "${warm}"}
      setParamsByID: {"${MODEL_ID}:cold": {temperature: 0, extra: {think: false}}}
  big:
    ttl: 0
    cmd: >
      docker run --rm --name ${MODEL_ID} -p ${PORT}:8000 -v ./m:/m
      vllm/vllm-openai org/big
    cmdStop: docker stop ${MODEL_ID}
  far: {cmd: sleep infinity, proxy: "http://far.invalid:81"}
  script: {cmd: "./go.sh ${PORT}", cmdStop: docker stop x}
groups:
  always: {persistent: true, swap: false, members: [big]}
hooks: {on_startup: {preload: [gpt-4o]}}
peers:
  shop: {proxy: "https://shop.invalid/api", apiKey: "${env.SHOP_API_KEY}", models: [x]}
)";

Pasted all_of_swap_file() {
  return must(PastingMachine().read(kSwapFile, "", Parts::kAll));
}

TEST(LlamaSwap, ABareCommandRunsOnTheHeadOnDemand) {
  const PastedRecipe small = all_of_swap_file().recipes.at(0);
  const Resolved resolved = must(Request(small.document.text()).resolve());
  EXPECT_EQ(small.name, "Small-Q4");
  EXPECT_EQ(resolved.launch.command(),
            "/p/bin/llama-server --port 9000 -c 512 -m '/home/u/a b.gguf' --alias 'Small: Q4' --x '{a:1}'");
  EXPECT_EQ(resolved.launch.sandbox().executor(), v1::LOCAL);
  EXPECT_THAT(resolved.launch.pinned_nodes(), ElementsAre("localhost"));
  EXPECT_EQ(resolved.launch.env(0).name(), "CUDA_VISIBLE_DEVICES");
  EXPECT_TRUE(resolved.serving.on_demand() && small.preloads);
  EXPECT_EQ(resolved.serving.idle_timeout_s(), 60);
}

TEST(LlamaSwap, ADockerCommandBecomesTheContainerAndStaysClosed) {
  const Resolved big = must(Request(all_of_swap_file().recipes.at(1).document.text()).resolve());
  EXPECT_EQ(big.launch.command(), "vllm serve org/big --port 9001");
  EXPECT_EQ(big.launch.sandbox().mounts(0).source(), "/p/m");
  EXPECT_EQ(big.serving.expose(), v1::Serving::CLUSTER);
  EXPECT_FALSE(big.serving.on_demand());
  EXPECT_EQ(big.serving.idle_timeout_s(), 0);
}

TEST(LlamaSwap, EveryNameThatClientsUseStillAnswers) {
  Strings aliases;
  for (const v1::Alias& it : all_of_swap_file().aliases)
    aliases.push_back(fmt::format("{}={}{}{}{}", it.name(), it.model(), it.url(), it.api_key_secret(), it.forced()));
  EXPECT_THAT(aliases, ElementsAre(R"(Small: Q4=Small-Q4{"temperature":0.5})", R"(gpt-4o=Small-Q4{"temperature":0.5})",
                                   R"(Small: Q4:cold=Small-Q4{"temperature":0,"extra":{"think":false}})",
                                   "far=farhttp://far.invalid:81/v1", "shop/x=xhttps://shop.invalid/api/v1SHOP_API_KEY",
                                   "x=xhttps://shop.invalid/api/v1SHOP_API_KEY"));
  const Pasted alike =
      must(PastingMachine().read("models: {'a:1': {cmd: llama-server}, a-1: {cmd: llama-server}}", "", Parts::kAll));
  EXPECT_EQ(alike.recipes.at(1).name + " " + alike.aliases.at(0).model(), "a-1-2 a-1-2");
}

TEST(LlamaSwap, AScriptThatStartsAContainerIsFollowed) {
  PastingMachine machine;
  machine.files["/p/go.sh"] = "#!/bin/sh\nP=$1; shift\nexec docker run -p $P:8000 i vllm serve $M --t $(nproc) \"$@\"";
  const std::string file = "models: {m: {cmd: 'env M=org/m ./go.sh ${PORT} --x', cmdStop: docker stop m}}";
  EXPECT_EQ(machine.command(file), "vllm serve org/m --t $(nproc) --x --port 5800");
  machine.files["/p/go.sh"] += " $(free)";
  EXPECT_THAT(machine.error(file), HasSubstr("could not stop what its cmd starts"));
}

TEST(LlamaSwap, WhatIsLeftOutIsNamed) {
  const std::string said = join(all_of_swap_file().warnings, "\n");
  for (const char* name : {"apiKeys", "groups", "#Small: Q4: filters.stripParams", "#big: cmdStop", "far: its cmd",
                           "script: this model is left out", "secret set SHOP_API_KEY"})
    EXPECT_THAT(said, HasSubstr(name));
  EXPECT_THAT(said, Not(HasSubstr("sk-hidden")));
}

TEST(LlamaSwap, FaultsHaveTheirLine) {
  const PastingMachine machine;
  EXPECT_THAT(machine.error(kSwapFile), HasSubstr("this llama-swap configuration has several engines"));
  for (const auto& [text, phrase] : std::vector<std::array<const char*, 2>>{
           {"macros: {a: '${b}', b: c}\nmodels:\n  m: {cmd: '${a}'}", "f:3: there is no macro `b`"},
           {"models:\n  m:\n    cmd: a ${env.NO}", "f:3: $NO is not set"},
           {"models:\n  m:\n    cmd: a\n    ttl: soon", "f:4: `ttl` must be a whole number"},
           {"models:\n  m: {cmd: a}\n  n: {ttl: 1}", "f:3: the model `n` has no `cmd`"},
           {"models:\n  m: {cmd: a, aliases: [x]}\n  n: {cmd: a, aliases: [x]}", "f:3: two models have the name `x`"}})
    EXPECT_THAT(machine.error(text), HasSubstr(phrase));
  std::string doubling = "models: {m: {cmd: '${a40}'}}\nmacros:\n  a0: x\n";
  for (int at = 1; at <= 40; ++at) doubling += fmt::format("  a{0}: ${{a{1}}}${{a{1}}}\n", at, at - 1);
  EXPECT_THAT(machine.error(doubling), HasSubstr("longer than the limit"));
}

}  // namespace
}  // namespace sparkd::test
