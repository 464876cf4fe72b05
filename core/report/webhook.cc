#include "core/report/webhook.h"

#include "core/model/events.h"
#include "core/report/json.h"
#include "core/report/summary.h"
#include "core/text/url.h"

namespace sparkd::core {
namespace {

// Discord takes 2000 characters, and ntfy 4096 bytes.
std::string text_of(const v1::Event& event) {
  constexpr size_t kMaxTextLength = 1800;
  const std::string text = printable(fmt::format("{}: {}", subject_of(event), event.message()));
  return text.size() <= kMaxTextLength ? text : printable(text.substr(0, text.rfind(' ', kMaxTextLength) + 1)) + "…";
}

}  // namespace

bool should_notify(const v1::Event& event) {
  using enum EventType;
  constexpr std::array kTypes{kRecovered, kWaiting,  kMemoryLow, kNodeOffline, kNodeBack,
                              kGpuError,  kLinkDown, kLinkUp,    kLinkErrors,  kExperimentDone};
  const bool listed = std::ranges::any_of(kTypes, [&](EventType type) { return has_type(event, type); });
  // Whoever tries a recipe sees the result.
  return (event.severity() == v1::Event::ERROR || listed) && !event.of_trial();
}

WebhookPayload webhook_payload(const v1::Event& event, v1::Webhook::Format format) {
  const std::string text = text_of(event);
  const std::string titled = fmt::format("[{}] {}", event.type(), text);
  switch (format) {
    case v1::Webhook::NTFY:
      return {{"Title: sparkd: " + event.type(),
               event.severity() == v1::Event::ERROR ? "Priority: high" : "Priority: default"},
              text};
    case v1::Webhook::SLACK: {
      const std::string escaped = replace_all(replace_all(replace_all(titled, "&", "&amp;"), "<", "&lt;"), ">", "&gt;");
      return {{}, dump({{"text", escaped}, {"mrkdwn", false}}, -1)};
    }
    case v1::Webhook::DISCORD:
      return {{},
              dump({{"content", "```\n" + replace_all(titled, "`", "'") + "\n```"},
                    {"allowed_mentions", {{"parse", Json::array()}}}},
                   -1)};
    default: break;
  }
  Json json = event_json(event);
  json.erase("id");
  return {{}, dump(json, -1)};
}

v1::Webhook::Format guess_format(const std::string& url) {
  const std::string host = parse_url(url).value_or(Url()).host;
  if (host == "hooks.slack.com") return v1::Webhook::SLACK;
  if (host == "discord.com" || host == "discordapp.com") return v1::Webhook::DISCORD;
  return host.starts_with("ntfy.") ? v1::Webhook::NTFY : v1::Webhook::JSON;
}

}  // namespace sparkd::core
