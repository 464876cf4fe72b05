#include "core/report/webhook.h"

#include "core/text/url.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(WebhookPayload, KeepsAnEnginesTextFromBecomingMarkupOrAMention) {
  v1::Event event;
  event.set_type("failed");
  event.set_workload("demo");
  event.set_message("<!channel> ``` @everyone\r\nX: \xff " + std::string(5000, 'x'));
  EXPECT_THAT(webhook_payload(event, v1::Webhook::SLACK).body,
              AllOf(HasSubstr("&lt;!channel&gt;"), Not(HasSubstr("<!"))));
  const std::string discord = webhook_payload(event, v1::Webhook::DISCORD).body;
  EXPECT_THAT(discord, AllOf(HasSubstr(R"("allowed_mentions":{"parse":[]})"), HasSubstr("'' @everyone")));
  EXPECT_LT(discord.size(), 2000U);
  EXPECT_THAT(webhook_payload(event, v1::Webhook::NTFY).headers, ::testing::Each(Not(HasSubstr("X:"))));
  EXPECT_EQ(must(parse_url("https://me:pw@hooks.example:8443/T0/secret?x=1")).origin, "https://hooks.example:8443");
  EXPECT_EQ(guess_format("https://hooks.slack.com/services/x"), v1::Webhook::SLACK);
  EXPECT_FALSE(parse_url("file:///etc/passwd"));
}

}  // namespace
}  // namespace sparkd::test
