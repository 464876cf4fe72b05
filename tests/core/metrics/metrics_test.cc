#include <cmath>

#include "core/health/engine_metrics.h"
#include "core/metrics/counter.h"
#include "core/metrics/series.h"
#include "core/reconcile/timing.h"
#include "tests/support/properties.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;
using namespace std::chrono_literals;
using enum Measure;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

std::string written(const std::vector<Family>& families) {
  std::vector<const Family*> all;
  all.reserve(families.size());
  for (const Family& family : families) all.push_back(&family);
  Series series;
  series.add_relayed(all);
  return std::move(series).text();
}

std::string written_together(const std::string& first, const std::string& second) {
  std::vector<Family> families = must(parse_exposition(first));
  std::ranges::copy(must(parse_exposition(second)), std::back_inserter(families));
  return written(families);
}

TEST(Exposition, ReadsWhatEnginesWrite) {
  const std::string text =
      "# HELP a:h Time\\\\ \"it\"\\ntook\n# TYPE a:h histogram\na:h_bucket{le=\"+Inf\",m=\"x\\\"\\n\\\\\",} 2.0\n"
      "# a comment\n\n  b { k = \"\" } 1.5e+06 1700000000000\r\nb 7\na:h_sum nan\nc -Inf\n# TYPE empty gauge\n";
  EXPECT_EQ(written(must(parse_exposition(text))), R"(# HELP a:h Time\\ "it"\ntook
# TYPE a:h histogram
a:h_count 0
a:h_sum Nan
a:h_bucket{le="+Inf"} 0
a:h_count{m="x\"\n\\"} 0
a:h_sum{m="x\"\n\\"} 0
a:h_bucket{m="x\"\n\\",le="+Inf"} 2
# TYPE b untyped
b 1500000
# TYPE c untyped
c -Inf
)");
}

TEST(Exposition, RelaysHistogramsAndSummariesWholeAndDropsTheirNonsense) {
  const std::string sound = R"(# TYPE h histogram
h_count{m="1"} 3
h_sum{m="1"} 4.5
h_bucket{m="1",le="2.5"} 1
h_bucket{m="1",le="10"} 2
h_bucket{m="1",le="+Inf"} 3
# TYPE s summary
s_count 2
s_sum 1
s{quantile="0.5"} 0.25
)";
  const std::string nonsense =
      "h 1\nh_bucket{m=\"1\",le=\"x\"} 1\nh_bucket{m=\"1\",le=\"1\"} -1\ns{quantile=\"nan\"} 1\n";
  EXPECT_EQ(written(must(parse_exposition(sound + nonsense))), sound);
  EXPECT_EQ(written(must(parse_exposition("a 1.7976931348623157e308\n"))), "# TYPE a untyped\na +Inf\n");
}

TEST(Exposition, KeepsEverySeriesOfEnginesThatDisagreeAboutAType) {
  const auto scalar = [](const std::string& type, const std::string& name, const std::string& labels) {
    return fmt::format("# TYPE {1} {0}\n{1}{{{2}}} 3\n", type, name, labels);
  };
  const auto forms = [&](const std::string& engine) {
    const std::string label = fmt::format("e=\"{}\"", engine);
    const std::string parts = fmt::format("a_count{{{0}}} 3\na_sum{{{0}}} 3\n", label);
    const std::string bucket = fmt::format("a_bucket{{{},le=\"+Inf\"}} 3\n", label);
    return Strings{scalar("counter", "a", label),
                   scalar("gauge", "a", label),
                   scalar("untyped", "a", label),
                   scalar("counter", "a_count", label),
                   parts + bucket,
                   "# TYPE a histogram\n" + parts + bucket,
                   "# TYPE a summary\n" + parts,
                   fmt::format("# TYPE a_sum summary\na_sum_count{{{}}} 3\n", label)};
  };
  for (const std::string& first : forms("1")) {
    for (const std::string& second : forms("2")) {
      const Strings lines = split(written_together(first, second), '\n');
      for (const std::string& line : split(first + second, '\n'))
        EXPECT_TRUE(line.starts_with('#') || has(lines, line)) << line << " of\n" << first << second;
      std::set<std::string> typed;
      for (const std::string& line : lines)
        EXPECT_TRUE(!line.starts_with("# TYPE") || typed.insert(split(line, ' ')[2]).second) << first << second;
    }
  }
  EXPECT_EQ(written_together(scalar("counter", "a", "e=\"1\""), "a 1\n"), "# TYPE a untyped\na{e=\"1\"} 3\na 1\n");
  EXPECT_THAT(written_together(scalar("counter", "a", "e=\"1\""), scalar("counter", "a", "e=\"2\"")),
              HasSubstr("# TYPE a counter\n"));
}

TEST(Exposition, NamesTheLineThatIsBroken) {
  for (const char* line : {"<html>\n", "{\"a\": 1}\n", "a\n", "a one\n", "a 1 2 3\n", "a{b=1} 1\n", "a{b=\"1} 1\n",
                           "9a 1\n", "a{b=\"1\",b=\"2\"} 1\n", "a{__name__=\"b\"} 1\n", "a{b=\"\xff\"} 1\n", "a 12"}) {
    EXPECT_THAT(error_of(parse_exposition(std::string("fine 1\n") + line)), HasSubstr("line 2: ")) << line;
  }
}

TEST(Exposition, HasLimits) {
  std::string series;
  std::string labels;
  for (size_t number = 0; number <= kMaxSeries; ++number) {
    series += fmt::format("a{} 1\n", number);
    labels += fmt::format("a{}=\"1\",", number);
  }
  EXPECT_THAT(error_of(parse_exposition(series)), HasSubstr("over 10000 series"));
  EXPECT_THAT(error_of(parse_exposition("a{" + labels + "} 1\n")), HasSubstr("over 256 labels"));
  EXPECT_THAT(error_of(parse_exposition(std::string(kMaxExpositionBytes + 1, '\n'))), HasSubstr("over 2 MiB"));
}

TEST(Exposition, WhatIsAcceptedSurvivesBeingWrittenAndReadAgain) {
  for_all([] {
    std::string accepted;
    const Strings starts{"a", "a_sum", "b{x=\"", "# HELP a ", "# TYPE a histogram", "#", "b{"};
    const Strings ends{" 1", "\"} 2e3", "\",y=\"1\"} NaN", "} +Inf 5", ""};
    for (int lines = 0; lines < 20; ++lines) {
      const std::string middle =
          text_from({"\\", "\"", "\\n", "n", " ", "é", "\xc3", ",", "\r"}).substr(0, *rc::gen::inRange(0, 5));
      const std::string line = *rc::gen::elementOf(starts) + middle + *rc::gen::elementOf(ends) + "\n";
      if (parse_exposition(line)) accepted += line;
    }
    const std::string once = written(must(parse_exposition(accepted)));
    RC_ASSERT(written(must(parse_exposition(once))) == once);
  });
}

TEST(Counter, TellsAWrapFromAReset) {
  constexpr uint64_t kTop = uint64_t{1} << 32U;
  Counter wrapping;
  EXPECT_EQ(wrapping.advance(kTop - 5, Counter::Width::k32Bits), kTop - 5);
  EXPECT_EQ(wrapping.advance(10, Counter::Width::k32Bits), kTop + 10);
  EXPECT_EQ(wrapping.advance(3, Counter::Width::k32Bits), kTop + 13);
  Counter wide;
  wide.advance(kTop - 5, Counter::Width::k64Bits);
  EXPECT_EQ(wide.advance(10, Counter::Width::k64Bits), kTop + 5);
}

class Board : public ::testing::Test {
 protected:
  Board() {
    for (const char* id : {"a", "b", "idle"}) {
      cluster.nodes[id].online = true;
      cluster.nodes[id].node.set_name(id);
    }
    v1::Group& group = *cluster.workloads["demo"].add_groups();
    group.add_nodes("a");
    group.add_nodes("b");
    attempt().set_id("1");
    attempt().set_stage(v1::Attempt::READY);
    attempt().mutable_plan()->add_ranks()->mutable_release()->set_command("vllm serve --api-key sesame");
  }

  v1::Attempt& attempt() { return *cluster.workloads["demo"].mutable_groups(0)->mutable_attempt(); }
  EngineMetrics::Readings readings() const { return board.readings(cluster, now); }
  v1::Traffic traffic() const { return board.traffic(cluster, now).at("demo"); }

  void receive(const std::string& text, const char* node = "a") {
    v1::EngineSample sample;
    sample.set_attempt("1");
    sample.set_monotonic_ms(now.count());
    sample.set_text(text);
    board.receive(cluster, node, EngineMetrics::parse(sample), now);
  }

  Measures measured(const std::string& text) {
    receive(text);
    return readings().at(0)->measures;
  }

  Cluster cluster;
  EngineMetrics board;
  EngineMetrics::Time now{};
};

TEST_F(Board, TakesVllmsNewNameOrItsOldButNeverBoth) {
  const std::string old =
      "vllm:gpu_cache_usage_perc 0.25\nvllm:gpu_prefix_cache_queries_total 8\nvllm:gpu_prefix_cache_hits_total 2\n"
      "vllm:time_per_output_token_seconds_bucket{le=\"+Inf\"} 1\nvllm:time_per_output_token_seconds_sum 1\n";
  EXPECT_THAT(measured(old).values, UnorderedElementsAre(Pair(kKvUsage, 0.25), Pair(kPrefixQueries, 8),
                                                         Pair(kPrefixHits, 2), Pair(kPrefixHitRatio, 0.25)));
  EXPECT_EQ(measured(old).histograms.at(kBetweenTokens).sum, 1);
  const Measures both =
      measured(old +
               "vllm:kv_cache_usage_perc 0.5\nvllm:prefix_cache_queries_total 4\n"
               "vllm:inter_token_latency_seconds_bucket{le=\"+Inf\"} 1\nvllm:inter_token_latency_seconds_sum 3\n");
  EXPECT_EQ(both.values.at(kKvUsage), 0.5);
  EXPECT_EQ(both.values.at(kPrefixQueries), 4);
  EXPECT_EQ(both.histograms.at(kBetweenTokens).sum, 3);
}

TEST_F(Board, AddsReplicasAndAveragesTheirRatios) {
  std::string text;
  for (const int engine : {1, 2}) {
    text += replace_all(R"(vllm:num_requests_running{engine="N"} N
vllm:kv_cache_usage_perc{engine="N"} 0.N25
vllm:time_to_first_token_seconds_bucket{engine="N",le="0.5"} N
vllm:time_to_first_token_seconds_bucket{engine="N",le="+Inf"} 5
vllm:time_to_first_token_seconds_sum{engine="N"} N
)",
                        "N", std::to_string(engine));
  }
  const Measures measures = measured(text);
  EXPECT_THAT(measures.values, UnorderedElementsAre(Pair(kRunning, 3), Pair(kKvUsage, ::testing::DoubleEq(0.175))));
  EXPECT_THAT(measures.histograms.at(kFirstToken).buckets, ElementsAre(Pair(0.5, 3), Pair(INFINITY, 10)));
}

TEST_F(Board, CountsWhatSglangsRanksRepeatOnce) {
  EXPECT_THAT(
      measured(R"(sglang:num_running_reqs{dp_rank="0",tp_rank="0"} 3
sglang:num_running_reqs{dp_rank="0",tp_rank="1"} 3
sglang:num_running_reqs{dp_rank="0",tp_rank="0",priority="1"} 2
sglang:num_running_reqs{dp_rank="1",tp_rank="2"} 4
sglang_spec_accept_rate{tp_rank="0"} 0.75
sglang:num_retracted_requests_total{tp_rank="0"} 2
sglang:prompt_tokens_total 10
sglang:cached_tokens_total{cache_source="device"} 5
)")
          .values,
      UnorderedElementsAre(Pair(kRunning, 7), Pair(kAcceptance, 0.75), Pair(kPreemptions, 2), Pair(kPromptTokens, 10),
                           Pair(kPrefixQueries, 10), Pair(kPrefixHits, 5), Pair(kPrefixHitRatio, 0.5)));
}

TEST_F(Board, AddsLlamaCppsCachedTokensWhereItReportsThem) {
  EXPECT_THAT(measured("llamacpp:prompt_tokens_total 6\n").values, ElementsAre(Pair(kPromptTokens, 6)));
  EXPECT_EQ(
      measured("llamacpp:prompt_tokens_total 6\nllamacpp:prompt_tokens_cached_total 2\n").values.at(kPromptTokens), 8);
}

TEST_F(Board, LeavesNonsenseOut) {
  const Measures measures = measured(R"(vllm:num_requests_running NaN
vllm:generation_tokens_total -1
vllm:time_to_first_token_seconds_bucket{le="1"} 9
vllm:time_to_first_token_seconds_bucket{le="+Inf"} 2
vllm:time_to_first_token_seconds_sum 1
vllm:inter_token_latency_seconds_sum 1
)");
  EXPECT_THAT(measures.values, IsEmpty());
  EXPECT_THAT(measures.histograms, IsEmpty());
}

TEST_F(Board, RelaysSeriesWithoutSecretsOrOurNames) {
  receive("up 1\nsparkd_node_up 0\nx{node=\"n\",exported_node=\"m\",key=\"sesame\"} 1\n");
  ASSERT_EQ(readings().at(0)->families.size(), 1);
  const Sample sample = readings().at(0)->families[0].samples.at(0);
  EXPECT_EQ(sample.name, "x");
  EXPECT_EQ(sample.value, 1);
  EXPECT_EQ(sample.labels, (Labels{{"deployment", "demo"},
                                   {"exported_exported_node", "n"},
                                   {"exported_node", "m"},
                                   {"key", "***"},
                                   {"node", "a"}}));
}

TEST_F(Board, RatesAddUpOverNodesAndSkipAReset) {
  for (const char* count : {"10", "30"}) {
    now += 2s;
    for (const char* node : {"a", "b"}) receive(fmt::format("vllm:generation_tokens_total {}\n", count), node);
  }
  EXPECT_EQ(traffic().generation_tokens_per_second(), 20);
  now += 2s;
  receive("vllm:generation_tokens_total 1\n");
  receive("<html>\n", "b");
  EXPECT_FALSE(traffic().has_generation_tokens_per_second());
  EXPECT_THAT(traffic().error(), HasSubstr("on b: its reply was refused: line 1"));
}

TEST_F(Board, AReplyThatIsCountedOnlyAtItsEndStillHasALiveRate) {
  const auto rate_after = [&](const std::string& text) {
    now += 2s;
    receive(text);
    return traffic().generation_tokens_per_second();
  };
  constexpr const char* kLlama =
      "llamacpp:requests_processing {}\nllamacpp:n_decode_total {}\nllamacpp:tokens_predicted_total {}\n";
  rate_after(fmt::format(kLlama, 0, 0, 0));
  EXPECT_EQ(rate_after(fmt::format(kLlama, 2, 60, 0)), 60);
  EXPECT_EQ(rate_after(fmt::format(kLlama, 0, 80, 1800)), 20);
  constexpr const char* kSglang =
      "sglang:num_running_reqs {}\nsglang:gen_throughput 30\nsglang:generation_tokens_total {}\n";
  EXPECT_EQ(rate_after(fmt::format(kSglang, 1, 0)), 30);
  EXPECT_EQ(rate_after(fmt::format(kSglang, 0, 1800)), 0);
  EXPECT_EQ(rate_after(fmt::format(kSglang, 0, 1810)), 5);
}

TEST_F(Board, ForgetsWhatIsGone) {
  receive("x 1\n", "idle");
  EXPECT_THAT(readings(), IsEmpty());
  receive("x 1\n");
  EXPECT_EQ(readings().size(), 1);
  EXPECT_THAT(board.readings(cluster, now + 16s), IsEmpty());
  for (size_t step = 0; step <= EngineMetrics::kPointsKept; ++step) board.step(cluster, now, 0);
  EXPECT_EQ(board.history().at("demo").size(), EngineMetrics::kPointsKept);
  cluster.nodes["a"].online = false;
  EXPECT_THAT(readings(), IsEmpty());
  cluster.nodes["a"].online = true;
  attempt().set_stage(v1::Attempt::STOPPING);
  EXPECT_THAT(readings(), IsEmpty());
  cluster.workloads.clear();
  board.step(cluster, now, 0);
  EXPECT_THAT(board.history(), IsEmpty());
}

TEST(Timing, EachPhaseRunsUntilTheNextBegins) {
  v1::Workload workload;
  workload.add_groups()->add_nodes("spark-1");
  v1::Attempt& attempt = *workload.mutable_groups(0)->mutable_attempt();
  attempt.mutable_plan()->add_ranks();
  const auto times_after = [&](v1::Attempt::Stage stage, int64_t unix_ms) {
    attempt.set_stage(stage);
    stamp_stages({}, workload, unix_ms);
    std::string text;
    for (const v1::Amount& it : startup_times(attempt, unix_ms + 500))
      text += fmt::format("{} {};", it.name(), it.value());
    return text;
  };
  EXPECT_EQ(times_after(v1::Attempt::PREPARING, 1000), "preparing 0.5;");
  EXPECT_EQ(times_after(v1::Attempt::RELEASED, 3000), "preparing 2;starting 0.5;");
  EXPECT_EQ(times_after(v1::Attempt::READY, 9000), "preparing 2;starting 6;");
  EXPECT_EQ(times_after(v1::Attempt::READY, 99000), "preparing 2;starting 6;");
  EXPECT_EQ(times_after(v1::Attempt::STOPPING, 99000), "");
}

}  // namespace
}  // namespace sparkd::test
