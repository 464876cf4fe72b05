#include <random>

#include "core/experiments/compare.h"
#include "core/experiments/observer.h"
#include "core/experiments/orders.h"
#include "core/experiments/prompts.h"
#include "core/experiments/results.h"
#include "core/experiments/setup.h"
#include "core/experiments/sweep.h"
#include "core/recipe/yaml.h"
#include "tests/support/cluster.h"
#include "tests/support/plans.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

using namespace std::chrono_literals;
using core::Strings;
using core::Verdict;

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

TEST(Sweep, ValuesCombineAndJsonKeepsItsCommas) {
  EXPECT_THAT(must(core::combine_sweeps({"a=1, 2", R"(s={"m":"a,\"}","n":[1,2]})", "s=none"})),
              ElementsAre(ElementsAre("a=1", R"(s={"m":"a,\"}","n":[1,2]})"), ElementsAre("a=1", "s=none"),
                          ElementsAre("a=2", HasSubstr("[1,2]")), ElementsAre("a=2", "s=none")));
  EXPECT_THAT(error_of(core::combine_sweeps({"a=" + std::string(20, ',') + "1", "b=" + std::string(20, ',') + "1"})),
              HasSubstr("more than 200"));
}

// Each level has a rate and a headroom in GiB. One more is pending.
v1::Variant ladder(const std::vector<std::tuple<uint32_t, double, double>>& levels, uint32_t next) {
  v1::Variant variant;
  for (const auto& [concurrency, rate, headroom] : levels) {
    v1::Point& point = *variant.add_points();
    point.mutable_order()->set_concurrency(concurrency);
    point.set_state(v1::Point::MEASURED);
    point.mutable_observed()->set_least_headroom_bytes(static_cast<int64_t>(headroom * core::kGiB));
    point.add_rows()->set_generates(true);
    point.mutable_rows(0)->add_figures()->set_mean(rate);
  }
  variant.add_points()->mutable_order()->set_concurrency(next);
  return variant;
}

TEST(Sweep, ConcurrencyStopsBeforeTheFloorAndAtTheKnee) {
  const auto reason = [](const v1::Variant& it, bool knee) {
    return core::reason_to_skip(it, it.points_size() - 1, knee).value_or("none");
  };
  EXPECT_EQ(reason(ladder({{16, 300, 12}, {32, 541, 9}}, 64), true), "none");
  EXPECT_THAT(reason(ladder({{16, 300, 12}, {32, 541, 8}}, 64), false), HasSubstr("only 8.0 GiB was left"));
  EXPECT_THAT(reason(ladder({{1, 100, 9}, {2, 105, 9}}, 4), true), HasSubstr("+5%"));
  EXPECT_EQ(reason(ladder({{1, 100, 9}, {2, 105, 9}}, 4), false), "none");

  v1::Variant crashed = ladder({{8, 1, 50}}, 16);
  crashed.mutable_points(0)->set_ending(v1::CRASH);
  EXPECT_EQ(reason(crashed, false), "none");
  crashed.mutable_points(0)->set_ending(v1::UNCLEAN_REBOOT);
  EXPECT_EQ(reason(crashed, false), "memory ran short at concurrency 8");
  crashed.mutable_points(1)->mutable_order()->set_series("another depth");
  EXPECT_EQ(reason(crashed, false), "none");
}

TEST(SumUp, ALargeButNoisyGapIsUndecided) {
  const auto sentence = [](const std::vector<double>& other) {
    return core::summarize_comparisons({{.differences = {std::nullopt, core::compare_means({5, 10, 15}, other, true)}}},
                                       1);
  };
  EXPECT_THAT(sentence({5, 30, 55}), ::testing::StartsWith("Undecided. A figure differs 3.0-fold"));
  EXPECT_THAT(sentence({5, 11, 15}), ::testing::StartsWith("No difference"));
}

TEST(Compare, TheIntervalIsWelchs) {
  const core::Difference difference = core::compare_means({9, 10, 11}, {12, 13, 14}, true);
  EXPECT_DOUBLE_EQ(*difference.ratio, 1.3);
  // Each mean has a standard error of 10% / root 3, and t is 2.776 at four degrees of freedom.
  EXPECT_NEAR(*core::compare_means({9, 10, 11}, {36, 40, 44}, true).margin, 4 * 0.2267, 1e-3);
  EXPECT_EQ(difference.verdict, Verdict::kBetter);
  EXPECT_EQ(core::compare_means({9, 10, 11}, {12, 13, 14}, false).verdict, Verdict::kWorse);
  EXPECT_EQ(core::compare_means({9, 10, 11}, {11, 12, 13}, true).verdict, Verdict::kWithinNoise);
  EXPECT_EQ(core::compare_means({10}, {50, 51}, true).verdict, Verdict::kTooFewRuns);
}

TEST(Compare, IdenticalSamplesNeverDifferAndShiftedOnesDo) {
  for_all([] {
    std::vector<double> samples(*rc::gen::inRange<size_t>(3, 10));
    for (double& sample : samples) sample = 100 + *rc::gen::inRange(0, 50) / 10.0;
    std::vector<double> other(samples.rbegin(), samples.rend());
    RC_ASSERT(core::compare_means(samples, other, true).verdict == Verdict::kWithinNoise);
    for (double& sample : other) sample += 10;
    RC_ASSERT(core::compare_means(samples, other, true).verdict == Verdict::kBetter);
  });
}

TEST(Compare, NoiseIsCalledADifferenceAtMostOnceInTwenty) {
  std::mt19937_64 random(first_seed());
  std::normal_distribution noise(40.0, 1.4);
  const auto three = [&] { return std::vector{noise(random), noise(random), noise(random)}; };
  int alarms = 0;
  for (int trial = 0; trial < 4000; ++trial)
    alarms += core::compare_means(three(), three(), true).verdict != Verdict::kWithinNoise ? 1 : 0;
  EXPECT_THAT(alarms, AllOf(::testing::Gt(80), ::testing::Lt(200)));
}

TEST(Compare, CountsAreJudgedAsByFishersTest) {
  const auto found = [](size_t hits, size_t count) {
    std::vector<double> samples(hits, 1);
    samples.resize(count);
    return samples;
  };
  EXPECT_EQ(core::compare_counts(found(10, 10), found(5, 10)).verdict, Verdict::kWorse);        // p = 0.033
  EXPECT_EQ(core::compare_counts(found(10, 10), found(6, 10)).verdict, Verdict::kWithinNoise);  // p = 0.087
  EXPECT_EQ(core::compare_counts(found(0, 4), found(4, 4)).verdict, Verdict::kBetter);          // p = 0.029
  EXPECT_EQ(core::compare_counts(found(0, 3), found(3, 3)).verdict, Verdict::kTooFewRuns);
}

v1::Point read(v1::Point::Tool tool, const std::string& report, core::Reasoning reasoning) {
  v1::Point point;
  point.mutable_order()->set_tool(tool);
  must(core::read_result(R"({"notes": [], "errors": [], "report": )" + report + "}", reasoning, point));
  return point;
}

Strings doubted(const v1::Point& point) {
  Strings names;
  for (const v1::Row& row : point.rows()) {
    for (const v1::Figure& figure : row.figures()) {
      if (!figure.doubt().empty()) names.push_back(figure.name());
    }
  }
  return names;
}

TEST(Results, WhatAReasoningParserDistortsIsFlagged) {
  using enum core::Reasoning;
  const auto vllm = [](const char* backend, int tpot, core::Reasoning reasoning) {
    return doubted(read(v1::Point::VLLM_BENCH,
                        fmt::format(R"([{{"backend": "{}", "completed": 2, "total_output_tokens": 64,
        "output_throughput": 9, "median_ttft_ms": 5, "median_tpot_ms": {}}}])",
                                    backend, tpot),
                        reasoning));
  };
  EXPECT_THAT(vllm("openai-chat", 20, kParsed), ElementsAre("median_ttft_ms", "median_tpot_ms"));
  EXPECT_THAT(vllm("openai-chat", 0, kUnknown), ElementsAre("median_ttft_ms", "median_tpot_ms"));
  EXPECT_THAT(vllm("openai-chat", 20, kUnparsed), IsEmpty());
  EXPECT_THAT(vllm("openai", 20, kParsed), IsEmpty());

  const std::string benchy =
      R"({"benchmarks": [{"context_size": 0, "prompt_size": 8, "response_size": 4, "is_context_prefill_phase": false,
      "ttfr": {"mean": 10, "std": 0, "values": [10]}, "e2e_ttft": {"mean": 90, "std": 0, "values": [90]}, "tg_throughput": null}]})";
  EXPECT_THAT(doubted(read(v1::Point::LLAMA_BENCHY, benchy, kParsed)), ElementsAre("e2e_ttft_ms"));
  EXPECT_THAT(read(v1::Point::LLAMA_BENCHY, benchy, kParsed).notes(), ElementsAre(HasSubstr("tg4 has no rate")));
  EXPECT_THAT(doubted(read(v1::Point::LLAMA_BENCHY, benchy, kUnparsed)), IsEmpty());

  v1::Setup setup;
  *setup.mutable_launch() = Request("model: a/b\ndefaults: {reasoning_parser: qwen3}").launch();
  EXPECT_EQ(core::reasoning_of(setup), kParsed);
}

TEST(Results, FailedRequestsAndUnknownFormatsAreNoResult) {
  v1::Point point;
  EXPECT_THAT(
      error_of(core::read_result(R"({"notes": [], "errors": ["HTTP 400"], "report": {"benchmarks": []}})", {}, point)),
      HasSubstr("1 request failed, the first with: HTTP 400"));
  EXPECT_THAT(error_of(core::read_result(R"({"notes": [], "report": 3})", {}, point)), HasSubstr("cannot be read"));
}

TEST(RunObserver, EnergyCountsOnlyWhileTheEngineWorks) {
  core::Cluster cluster = cluster_of(2);
  v1::Group group;
  for (const auto& [id, view] : cluster.nodes) group.add_nodes(id);
  core::RunObserver observer;
  core::EngineReading reading;
  for (const double tokens : {0, 0, 0, 50, 100, 100}) {
    reading.agent_ms += 1000;
    reading.measures.values[core::Measure::kGenerationTokens] = tokens;
    for (auto& [id, view] : cluster.nodes) {
      v1::Health& health = *view.report.mutable_health();
      health.mutable_nvml()->clear_gpus();
      health.mutable_nvml()->add_gpus()->set_energy_joules(static_cast<double>(reading.agent_ms) / 10);
      health.mutable_guard()->set_warnings(tokens > 0 ? 4 : 3);
    }
    observer.see(cluster, group, &reading, 1ms * reading.agent_ms);
  }
  EXPECT_EQ(core::joules_per_token(observer.observed()), 4);
  EXPECT_EQ(observer.observed().guard_warnings(), 2);
  EXPECT_FALSE(observer.observed().has_peak_memory_bytes());
}

TEST(ToolLaunch, AnImageWithoutPythonIsNotUsed) {
  const auto image = [](const char* runtime, v1::Point::Tool tool) {
    const v1::Launch served = Request(fmt::format("model: a/b\ncontainer: own\nruntime: {}", runtime)).launch();
    return must(core::tool_launch(served, {}, tool)).sandbox().image();
  };
  EXPECT_EQ(image("vllm", v1::Point::LLAMA_BENCHY), "own");
  EXPECT_EQ(image("llama-cpp", v1::Point::LLAMA_BENCHY), core::kToolImage);
  EXPECT_THAT(image("sglang", v1::Point::VLLM_BENCH), HasSubstr("vllm"));
}

TEST(Prompts, AnyFileGivesPromptsOrAnErrorWithARemedy) {
  const auto compile = [](const std::string& text) {
    Strings warnings;
    return core::compile_prompts(text, "p.yaml", [](const std::string& /*path*/) { return "a\r\nb"; }, warnings);
  };
  EXPECT_THAT(must(compile("- {file: f, prompt: c, details: x}")),
              AllOf(HasSubstr(R"("a\nb\n\nc")"), HasSubstr(R"([["x"]])")));
  EXPECT_THAT(must(compile("- {prompt: c, details: [010, 1.50, yes]}")), HasSubstr(R"([["010"],["1.50"],["yes"]])"));
  EXPECT_THAT(error_of(compile("- {prompt: c, details: [9,000]}")), HasSubstr("put it in quotes"));
  for_all([&] {
    const auto compiled = compile(text_from(
        {"prompts: ", "[", "]", "{", "}", "prompt: a", ",", "details: ", "x", "request: ", "\n", "file: ", ".nan"}));
    RC_ASSERT(compiled || !compiled.error().remedy.empty());
  });
}

}  // namespace
}  // namespace sparkd::test
