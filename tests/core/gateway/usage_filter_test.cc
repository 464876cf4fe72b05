#include "core/gateway/usage_filter.h"

#include "core/text/text.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

std::string filtered(std::string_view stream, size_t piece) {
  core::UsageFilter filter;
  std::string out;
  for (size_t at = 0; at < stream.size(); at += piece) out += filter.feed(stream.substr(at, piece));
  return out + filter.finish();
}

TEST(UsageFilter, GivesTheStreamThatWouldHaveComeUnasked) {
  for_all([] {
    const std::string gap = *rc::gen::element<std::string>("\n\n", "\r\n\r\n");
    const std::string opening = text_from(
        {R"(data: {"choices":[{"delta":{"content":"\"usage\":{}"},"finish_reason":null}],"usage":null})" + gap,
         R"(data: {"choices":[{"finish_reason":"stop"}],"usage":{"prompt_tokens":1}})" + gap, ": hello" + gap});
    const std::string last = R"(data: {"id":"a","choices":[{"finish_reason": "length"}])";
    const std::string usage = R"(data: {"id":"a","choices":[ ],"usage": {"prompt_tokens":7},"timings":{"n":1}})";
    const std::string done = gap + "data: [DONE]" + gap;
    RC_ASSERT(filtered(opening + last + "}" + gap + usage + done, *rc::gen::inRange<size_t>(1, 300)) ==
              opening + last + R"(,"timings":{"n":1}})" + done);
  });
}

TEST(UsageFilter, LosesNothingOfAnyOtherText) {
  for_all([] {
    const std::string text =
        text_from({"\n", "\r", "data: ", "{", "}", R"("finish_reason":"stop")", R"("usage":null)"});
    RC_ASSERT(filtered(text, *rc::gen::inRange<size_t>(1, 30)) == text);
  });
}

TEST(UsageFilter, HoldsOnlyAChoicesLastEventAndNotForEver) {
  core::UsageFilter filter;
  EXPECT_EQ(filter.feed("data: {\"finish_reason\":null}\n\n"), "data: {\"finish_reason\":null}\n\n");
  EXPECT_EQ(filter.feed("data: {\"finish_reason\":\"stop\"}\n\n"), "");
  EXPECT_EQ(filter.release(), "data: {\"finish_reason\":\"stop\"}\n\n");
  EXPECT_EQ(filter.feed(std::string(core::UsageFilter::kMaxEventBytes + 1, 'x')).size(),
            core::UsageFilter::kMaxEventBytes + 1);
}

}  // namespace
}  // namespace sparkd::test
