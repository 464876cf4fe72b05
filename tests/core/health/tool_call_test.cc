#include "core/health/tool_call.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

TEST(ToolCall, OnlyACallOfTheOfferedToolWithAnObjectCounts) {
  const auto verdict = [](const std::string& message, const char* finish = "stop") {
    return core::tool_call_failure(
        200, fmt::format(R"({{"choices":[{{"finish_reason":"{}","message":{}}}]}})", finish, message));
  };
  const auto call = [&](const char* name, const char* arguments) {
    return verdict(
        fmt::format(R"({{"tool_calls":[{{"function":{{"name":"{}","arguments":"{}"}}}}]}})", name, arguments));
  };
  EXPECT_THAT(core::tool_call_request(true), AllOf(HasSubstr("get_weather"), HasSubstr("enable_thinking")));
  EXPECT_THAT(core::tool_call_request(false), Not(HasSubstr("chat_template_kwargs")));
  EXPECT_EQ(call("get_weather", R"({\"city\": \"Paris\"})"), "");
  EXPECT_THAT(call("get_weather", R"({\"city\": )"), HasSubstr("no JSON object"));
  EXPECT_THAT(call("other", "{}"), HasSubstr("another tool: other"));
  EXPECT_THAT(verdict(R"({"content":"<function=get_weather>","tool_calls":[]})"), HasSubstr("parser does not fit"));
  EXPECT_THAT(verdict(R"({"content":"It is\nsunny."})"), HasSubstr("without calling the tool: It is sunny."));
  EXPECT_THAT(verdict(R"({"content":null})", "length"), HasSubstr("limit of tokens"));
  EXPECT_EQ(core::tool_call_failure(400, R"({"error":{"message":"no parser"}})"),
            "the engine answered HTTP 400: no parser");
  EXPECT_EQ(core::tool_call_failure(502, "Bad \xff"), R"(the engine answered HTTP 502: Bad \xff)");
}

}  // namespace
}  // namespace sparkd::test
