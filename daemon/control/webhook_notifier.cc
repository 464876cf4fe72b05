#include "daemon/control/webhook_notifier.h"

#include <mutex>

#include "core/report/webhook.h"
#include "core/text/url.h"
#include "platform/channel.h"
#include "platform/clock.h"
#include "platform/fd.h"
#include "platform/http_client.h"
#include "platform/log.h"

namespace sparkd::daemon {

using namespace std::chrono_literals;

Result<> deliver(const v1::Webhook& hook, const v1::Event& event, const std::stop_token& stop) {
  const core::WebhookPayload notice = core::webhook_payload(event, hook.format());
  const std::string origin = TRY(core::parse_url(hook.url())).origin;
  const auto reply = platform::http({.method = "POST",
                                     .url = hook.url(),
                                     .headers = notice.headers,
                                     .body = notice.body,
                                     .timeout = 10s,
                                     .remote = true,
                                     .follow = false},
                                    stop);
  if (!reply)
    return unavailable("no reply: " + core::replace_all(reply.error().cause, hook.url(), origin),
                       "check the address and the network", origin);
  if (reply->ok()) return {};
  const bool may_pass = reply->status >= 500 || reply->status == 429 || reply->status == 408;
  return (may_pass ? unavailable : fail)(fmt::format("it answers {}", reply->status), "check the URL and --format",
                                         origin);
}

struct Notifier::Line {
  static constexpr size_t kMostWaiting = 100;

  explicit Line(const v1::Webhook& given) : hook(given), shown(given) {
    shown.set_url(core::parse_url(given.url()).value_or(core::Url()).origin);
  }

  // For about a quarter of an hour, since a network may come up well after the controller.
  void send(const v1::Event& event, const std::stop_token& token) {
    constexpr int kMostTries = 20;
    std::chrono::seconds pause = 1s;
    for (int tries = 1;; ++tries, pause = std::min(pause * 2, 60s)) {
      const Result<> sent = deliver(hook, event, token);
      const bool last = sent || sent.error().kind != Error::Kind::kUnavailable || tries == kMostTries;
      std::unique_lock lock(mutex);
      shown.set_trouble(sent ? "" : sent.error().cause);
      if (sent) shown.set_delivered(shown.delivered() + 1);
      if (!sent && last) {
        shown.set_dropped(shown.dropped() + 1);
        platform::log_warning("the webhook {} did not get an event: {}", hook.name(), one_line(sent.error()));
      }
      lock.unlock();
      if (last || !platform::pause(token, pause)) return;
    }
  }

  const v1::Webhook hook;
  platform::Channel<v1::Event> waiting{kMostWaiting};
  std::stop_source stop;
  std::mutex mutex;
  v1::Webhook shown;
};

void Notifier::add(const v1::Webhook& hook) {
  remove(hook.name());
  const auto line = lines_[hook.name()] = std::make_shared<Line>(hook);
  line->stop = workers_.start([line](const std::stop_token& stop) {
    const std::stop_callback wake(stop, [&] { line->waiting.close(); });
    while (!stop.stop_requested()) {
      if (const std::optional<v1::Event> event = line->waiting.pop(1h)) line->send(*event, stop);
    }
  });
}

void Notifier::remove(const std::string& name) {
  if (const auto line = lines_.extract(name)) line.mapped()->stop.request_stop();
}

void Notifier::tell(const v1::Event& event) {
  if (!core::should_notify(event)) return;
  v1::Event dated = event;
  dated.set_unix_ms(platform::unix_ms());
  for (const auto& [name, line] : lines_) line->waiting.push_or_replace(dated);
}

std::vector<v1::Webhook> Notifier::list() const {
  std::vector<v1::Webhook> hooks;
  for (const auto& [name, line] : lines_) {
    const std::scoped_lock lock(line->mutex);
    hooks.push_back(line->shown);
  }
  return hooks;
}

}  // namespace sparkd::daemon
