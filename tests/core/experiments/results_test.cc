#include "core/experiments/results.h"

#include "tests/support/plans.h"

namespace sparkd::test {
namespace {

using core::Strings;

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

}  // namespace
}  // namespace sparkd::test
