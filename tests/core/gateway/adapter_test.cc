#include "core/gateway/adapter.h"

#include <nlohmann/json.hpp>

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;
using enum Adapter::Verdict;

// One request on its way to an engine with a context of 1000 tokens.
class Adapted {
 public:
  Adapted(const char* path, const std::string& fields, std::string defaults = "")
      : adapter(*find_operation(path)), model_{.engine_name = "m", .defaults = std::move(defaults)} {
    must(body_.add(R"({"model":"m",)" + fields + "}"));
    must(body_.finish());
  }

  nlohmann::json sent() {
    std::string text;
    for (const RequestBody::Piece& piece : body_.rewritten(adapter.adapt(body_, model_, {.context_tokens = 1000})))
      text += piece.text();
    return nlohmann::json::parse(text);
  }

  Adapter::Verdict refused(const std::string& message) {
    sent();
    return adapter.judge(400, nlohmann::json{{"error", {{"message", message}}}}.dump());
  }

  Adapter adapter;

 private:
  RequestBody body_{"application/json", 0};
  NamedModel model_;
};

constexpr const char* kVague =
    "This model's maximum context length is 1000 tokens. However, you requested 900 output tokens and your prompt "
    "contains at least 101 input tokens, for a total of at least 1001 tokens.";

TEST(Overflow, EachEnginesWordingGivesItsNumbers) {
  const std::vector<std::tuple<std::string, uint64_t, uint64_t>> cases{
      {kVague, 1000, 0},
      {"This model's maximum context length is 512 tokens. However, your prompt contains 600 input tokens, which", 512,
       600},
      {"This model's maximum context length is 512 tokens. However, you requested 700 tokens (200 in the messages, 500",
       512, 200},
      {"'max_tokens' or 'max_completion_tokens' is too large: 900. This model's maximum context length is 1000 tokens "
       "and your request has 300 input tokens (900 > 1000 - 300).",
       1000, 300},
      {"max_tokens=2000 cannot be greater than max_model_len=max_total_tokens=1000. Please", 1000, 0},
      {"The decoder prompt (length 512) plus the number of requested output tokens (at least 1) is longer than the "
       "maximum model length of 512.",
       512, 512},
      {"Input length (700) exceeds model's maximum context length (512).", 512, 700},
      {"Requested token count exceeds the model's maximum context length of 4096 tokens. You requested a total of 5000 "
       "tokens: 1000 tokens from the input messages and 4000 tokens for the completion.",
       4096, 1000},
      {"The input (5000 tokens) is longer than the model's context length (4096 tokens).", 4096, 5000},
      {"request (3923 tokens) exceeds the available context size (512 tokens), try increasing it", 512, 3923},
      {"The engine prompt length 5000 exceeds the max_model_len 4096. Please reduce prompt.", 4096, 5000},
      {"the input length exceeds the context length", 0, 0}};
  for (const auto& [message, context, prompt] : cases) {
    const Overflow overflow = overflow_in(message).value_or(Overflow{"", 1, 1});
    EXPECT_EQ(std::pair(overflow.context_tokens, overflow.prompt_tokens), std::pair(context, prompt)) << message;
  }
  EXPECT_FALSE(overflow_in("max_tokens is too large: 32000. This model supports at most 16384 completion tokens"));
  EXPECT_FALSE(overflow_in("max_tokens must be at least 1"));
  EXPECT_FALSE(overflow_in("1 validation error: {'input': 'what is the maximum context length?'}"));
}

TEST(Overflow, IsPutInTheClientsWords) {
  const Overflow overflow{"its words", 512, 600};
  EXPECT_EQ(refusal_of(overflow, Dialect::kAnthropic).message,
            "prompt is too long: 600 tokens > 512 maximum; the engine says: its words");
  EXPECT_THAT(refusal_of(overflow, Dialect::kOpenAi).message,
              ::testing::StartsWith("This model's maximum context length is 512 tokens"));
}

TEST(Adapter, ALimitBeyondTheContextIsLoweredAtOnce) {
  EXPECT_EQ(Adapted("/v1/messages", R"("max_tokens":32000)").sent()["max_tokens"], 999);
  EXPECT_EQ(Adapted("/v1/responses", R"("max_output_tokens":1000)").sent()["max_output_tokens"], 999);
  EXPECT_EQ(Adapted("/v1/chat/completions", R"("max_completion_tokens":5000)").sent()["max_completion_tokens"], 999);
  EXPECT_EQ(Adapted("/v1/chat/completions", R"("n":1)", R"({"max_tokens":5000})").sent()["max_tokens"], 999);
  for (const std::string kept : {"999", "-1", "null", "\"5000\""})
    EXPECT_EQ(Adapted("/v1/completions", R"("max_tokens":)" + kept).sent()["max_tokens"].dump(), kept);
}

TEST(Adapter, ARefusalWithTheCountGivesWhatFits) {
  Adapted request("/v1/messages", R"("max_tokens":900)");
  constexpr const char* kExact =
      "This model's maximum context length is 1000 tokens and your request has 300 input tokens";
  ASSERT_EQ(request.refused(kExact), kSendAgain);
  EXPECT_EQ(request.sent()["max_tokens"], 699);
  for (const int limit : {174, 43}) {  // The count may leave something out, such as the tools.
    ASSERT_EQ(request.refused(kExact), kSendAgain);
    EXPECT_EQ(request.sent()["max_tokens"], limit);
  }
  EXPECT_EQ(request.refused(kExact), kOverflow);
  EXPECT_EQ(
      Adapted("/v1/messages", R"("max_tokens":9)").refused("request (999 tokens) exceeds the available context size"),
      kOverflow);
}

TEST(Adapter, ALimitThatIsTooHighForAnyPromptIsLoweredAndNoOverflow) {
  Adapted request("/v1/chat/completions", R"("max_tokens":900)");
  constexpr const char* kTooHigh =
      "max_completion_tokens is too large: 900.This model supports at most 500 completion tokens.";
  ASSERT_EQ(request.refused(kTooHigh), kSendAgain);
  EXPECT_EQ(request.sent()["max_tokens"], 500);
  EXPECT_EQ(request.refused(kTooHigh), kPassOn);
}

TEST(Adapter, WithoutTheCountTheLimitIsLeftOutOrThePromptIsCounted) {
  Adapted chat("/v1/chat/completions", R"("max_tokens":900)");
  ASSERT_EQ(chat.refused(kVague), kSendAgain);
  EXPECT_FALSE(chat.sent().contains("max_tokens"));
  EXPECT_EQ(chat.refused(kVague), kOverflow);

  for (const auto& [count, verdict, limit] : {std::tuple(R"({"input_tokens":400})", kSendAgain, 599),
                                              {R"({"input_tokens":999})", kOverflow, 900},
                                              {kVague, kOverflow, 900},
                                              {"Not Found", kSendAgain, 225}}) {
    Adapted message("/v1/messages", R"("max_tokens":900)");
    ASSERT_EQ(message.refused(kVague), kSendAgain);
    EXPECT_EQ(message.adapter.path(), "/v1/messages/count_tokens");
    ASSERT_EQ(message.adapter.judge(200, count), verdict);
    EXPECT_EQ(message.adapter.path(), "/v1/messages");
    EXPECT_EQ(message.sent()["max_tokens"], limit);
  }
}

TEST(Adapter, OtherErrorsAndOtherRoutesAreLeftAlone) {
  EXPECT_EQ(Adapted("/v1/chat/completions", R"("max_tokens":9)").refused("no chat template"), kPassOn);
  EXPECT_EQ(Adapted("/v1/embeddings", R"("input":"a")").refused(kVague), kPassOn);
}

TEST(Adapter, AStreamIsAskedForItsUsageUnlessTheClientHasOrTheServerRefuses) {
  const auto options_of = [](const std::string& fields) {
    Adapted request("/v1/chat/completions", fields);
    const std::string options = request.sent()["stream_options"].dump();
    return options + (request.adapter.asks_for_usage() ? " ours" : "");
  };
  EXPECT_EQ(options_of(R"("stream":false)"), "null");
  EXPECT_EQ(options_of(R"("stream":true)"), R"({"include_usage":true} ours)");
  EXPECT_EQ(options_of(R"("stream":true,"stream_options":{"include_usage":true})"), R"({"include_usage":true})");
  EXPECT_EQ(options_of(R"("stream":true,"stream_options":{"include_usage":false,"x":1})"),
            R"({"include_usage":true,"x":1} ours)");
  Adapted request("/v1/chat/completions", R"("stream":true)");
  ASSERT_EQ(request.refused("stream_options: extra inputs are not permitted"), kSendAgain);
  EXPECT_FALSE(request.sent().contains("stream_options"));
  EXPECT_EQ(request.refused("stream_options"), kPassOn);
}

}  // namespace
}  // namespace sparkd::test
