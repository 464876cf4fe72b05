#include "core/experiments/orders.h"

#include "core/experiments/compare.h"
#include "core/recipe/yaml.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using core::Strings;

Strings orders_for(const core::BenchRequest& wish, const std::string& block = "{}") {
  Strings warnings;
  Strings texts;
  const core::Value value = must(core::parse_yaml(block, "r.yaml"));
  for (const v1::Point::Order& order : must(core::plan_orders(wish, &value, warnings)))
    texts.push_back(core::describe(order));
  return texts;
}

TEST(Orders, TheCommandLineBeatsTheScheduleWhichBeatsTheBlock) {
  const std::string block =
      "tg: 64\nargs: {pp: [512, 2048], prefix_caching: true, no_cache: false, api_key: k, extra_body: {a: 1, b: x}}\n"
      "schedule: [{depth: 0, concurrency: [4, 1]}, {depth: 4096, tg: 8}]";
  const std::string flags = "--enable-prefix-caching --extra-body a=1 --extra-body 'b=\"x\"' --pp 7 --tg ";
  EXPECT_THAT(orders_for({.prompt_tokens = {"9"}, .args = {"--pp=7"}}, block),
              ElementsAre("llama-benchy --concurrency 1 --depth 0 " + flags + "64",
                          "llama-benchy --concurrency 4 --depth 0 " + flags + "64",
                          "llama-benchy --depth 4096 " + flags + "8"));
}

TEST(Orders, WhatOwnersMeasureCanBeSaid) {
  EXPECT_EQ(orders_for({.profile = "arena"}, "tg: 1").size(), 28);
  EXPECT_EQ(orders_for({.profile = "arena"}).back(),
            "llama-benchy --concurrency 10 --depth 100000 --enable-prefix-caching --pp 2048 --tg 128");
  EXPECT_THAT(orders_for({.profile = "sharegpt", .concurrency = {"64,32"}}),
              ElementsAre("vllm bench serve --dataset-name sharegpt --max-concurrency 32",
                          "vllm bench serve --dataset-name sharegpt --max-concurrency 64"));
  EXPECT_THAT(orders_for({.tool = "vllm", .prompt_tokens = {"1000"}, .generated_tokens = {"1000"}, .requests = {"100"}},
                         "tg: 1"),
              ElementsAre("vllm bench serve --num-prompts 100 --random-input-len 1000 --random-output-len 1000"));
}

TEST(Orders, AMisspeltKeyIsNamedBeforeAnythingIsLaunched) {
  Strings warnings;
  const core::Value block = must(core::parse_yaml("shedule: 1\nargs: {concurency: 2, exact_tg: true}", "r.yaml"));
  must(core::plan_orders({}, &block, warnings));
  EXPECT_THAT(warnings, ElementsAre(AllOf(HasSubstr("r.yaml:1"), HasSubstr("`schedule`")), HasSubstr("`concurrency`")));
}

TEST(Orders, AnyBlockAndAnyWordsGiveOrdersOrAnError) {
  for_all([] {
    const Strings pieces{"args: {", "}", "depth: ", "runs: ",     "[", "]",    "1",
                         "-1",      ",", "\n",      "schedule: ", "{", "true", "concurrency: "};
    const Result<core::Value> block = core::parse_yaml(text_from(pieces), "r.yaml");
    Strings warnings;
    const core::BenchRequest wish{
        .args = core::words_of(text_from({" --runs", " --depth", " --concurrency", "=", " 2", ",", " x"}))};
    const auto orders = core::plan_orders(wish, block ? &*block : nullptr, warnings);
    const bool sound = orders ? !orders->empty() && orders->front().runs() > 0 : !orders.error().remedy.empty();
    RC_ASSERT(sound);
  });
}

}  // namespace
}  // namespace sparkd::test
