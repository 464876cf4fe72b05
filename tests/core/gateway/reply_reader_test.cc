#include "core/gateway/reply_reader.h"

#include "core/text/text.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

ReplyReader after(Dialect dialect, const Strings& events, size_t piece = 3) {
  const bool streams = events.size() > 1;
  const std::string text =
      streams ? ": hello\r\n\r\nevent: x\ndata: " + join(events, "\r\n\r\ndata:") + "\n\n" : events.front();
  ReplyReader reader(dialect, streams);
  for (size_t at = 0; at < text.size(); at += piece) reader.feed(std::string_view(text).substr(at, piece));
  EXPECT_EQ(reader.is_between_events(), streams);
  return reader;
}

TEST(ReplyReader, TakesTheUsageOfEachDialectOrElseCountsEvents) {
  const auto tokens = [](const ReplyReader& it) {
    return fmt::format("{} {}", it.tokens().prompt, it.tokens().generated);
  };
  const std::string token = R"({"choices":[{"delta":{"content":"\"usage\":{"}}]})";
  EXPECT_EQ(tokens(after(Dialect::kOpenAi, {R"({"choices":[{"delta":{"content":""}}]})", token, token, "[DONE]"})),
            "0 2");
  EXPECT_EQ(tokens(after(Dialect::kOpenAi, {token, R"({"usage":{"prompt_tokens":7,"completion_tokens":9}})"})), "7 9");
  EXPECT_EQ(tokens(after(Dialect::kAnthropic, {R"({"message":{"usage":{"input_tokens":7,"output_tokens":0}}})",
                                               R"({"usage":{"output_tokens":9}})"})),
            "7 9");
  EXPECT_EQ(tokens(after(Dialect::kAnthropic, {R"({"message":{"usage":{"input_tokens":7,"output_tokens":0}}})",
                                               R"({"delta":{"text":"cut"}})"})),
            "7 1");
  EXPECT_TRUE(after(Dialect::kResponses, {"{}", R"({"type":"error","message":"boom"})"}).has_error());
  EXPECT_EQ(tokens(after(Dialect::kResponses, {R"({"usage":{"input_tokens":7,"output_tokens":9}})"})), "7 9");
}

TEST(ReplyReader, CachedTokensAreAPartOfThePromptInEachDialect) {
  const std::vector<std::pair<Dialect, Strings>> cases{
      {Dialect::kOpenAi, {R"({"usage":{"prompt_tokens":30,"prompt_tokens_details":{"cached_tokens":20}}})"}},
      {Dialect::kResponses,
       {"{}", R"({"response":{"usage":{"input_tokens":30,"input_tokens_details":{"cached_tokens":20}}}})"}},
      {Dialect::kAnthropic,
       {R"({"message":{"usage":{"cache_read_input_tokens":20,"input_tokens":10}}})",
        R"({"usage":{"output_tokens":1}})"}},
      {Dialect::kAnthropic,
       {R"({"message":{"usage":{"input_tokens":30}}})",
        R"({"usage":{"input_tokens":0,"cache_read_input_tokens":20,"cache_creation_input_tokens":10}})"}}};
  for (const auto& [dialect, events] : cases) {
    const TokenCounts tokens = after(dialect, events).tokens();
    EXPECT_EQ(fmt::format("{} {}", tokens.prompt, tokens.cached.value_or(0)), "30 20") << events.back();
  }
}

TEST(ReplyReader, FindsAReplyThatRanOutWhileReasoning) {
  const std::vector<std::tuple<Dialect, std::string, std::string, std::string>> cases{
      {Dialect::kOpenAi, R"({"choices":[{"delta":{"reasoning_content":"a","content":""}}]})",
       R"({"choices":[{"delta":{"tool_calls":[{"function":{"name":"f"}}]}}]})",
       R"({"choices":[{"finish_reason":"length"}]})"},
      {Dialect::kAnthropic, R"({"delta":{"thinking":"a"}})", R"({"delta":{"text":"b"}})",
       R"({"delta":{"stop_reason":"max_tokens"}})"},
      {Dialect::kResponses, R"({"delta":"a","type":"response.reasoning_text.delta"})",
       R"({"type":"response.output_text.delta"})",
       R"({"response":{"incomplete_details":{"reason":"max_output_tokens"}}})"}};
  for (const auto& [dialect, thought, content, end] : cases) {
    EXPECT_TRUE(after(dialect, {thought, end}).ran_out_while_reasoning()) << thought;
    EXPECT_FALSE(after(dialect, {thought, content, end}).ran_out_while_reasoning()) << thought;
    EXPECT_FALSE(after(dialect, {thought, thought}).ran_out_while_reasoning()) << thought;
  }
  EXPECT_TRUE(after(Dialect::kOpenAi,
                    {R"({"choices":[{"message":{"content":null,"reasoning":"a"},"finish_reason":"length"}]})"})
                  .ran_out_while_reasoning());
}

}  // namespace
}  // namespace sparkd::test
