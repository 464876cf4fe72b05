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

Result<> send_webhook(const v1::Webhook& hook, const v1::Event& event, const std::stop_token& stop) {
  const core::WebhookPayload payload = core::webhook_payload(event, hook.format());
  const std::string origin = TRY(core::parse_url(hook.url())).origin;
  const auto reply = platform::http({.method = "POST",
                                     .url = hook.url(),
                                     .headers = payload.headers,
                                     .body = payload.body,
                                     .timeout = 10s,
                                     .remote = true,
                                     .follow = false},
                                    stop);
  if (!reply)
    return unavailable("no reply: " + core::replace_all(reply.error().cause, hook.url(), origin),
                       "check the address and the network", origin);
  if (reply->ok()) return {};
  const bool transient = reply->status >= 500 || reply->status == 429 || reply->status == 408;
  return (transient ? unavailable : fail)(fmt::format("it answers {}", reply->status), "check the URL and --format",
                                          origin);
}

struct WebhookNotifier::Queue {
  static constexpr size_t kMaxQueued = 100;

  explicit Queue(const v1::Webhook& given) : hook(given), status(given) {
    status.set_url(core::parse_url(given.url()).value_or(core::Url()).origin);
  }

  // Retries for about a quarter of an hour, since a network may come up well after the controller.
  void send(const v1::Event& event, const std::stop_token& token) {
    constexpr int kMaxTries = 20;
    std::chrono::seconds pause = 1s;
    for (int tries = 1;; ++tries, pause = std::min(pause * 2, 60s)) {
      const Result<> sent = send_webhook(hook, event, token);
      const bool last = sent || sent.error().kind != Error::Kind::kUnavailable || tries == kMaxTries;
      std::unique_lock lock(mutex);
      status.set_error(sent ? "" : sent.error().cause);
      if (sent) status.set_delivered(status.delivered() + 1);
      if (!sent && last) {
        status.set_dropped(status.dropped() + 1);
        platform::log_warning("the webhook {} did not get an event: {}", hook.name(), one_line(sent.error()));
      }
      lock.unlock();
      if (last || !platform::pause(token, pause)) return;
    }
  }

  const v1::Webhook hook;
  platform::Channel<v1::Event> events{kMaxQueued};
  std::stop_source stop;
  std::mutex mutex;
  v1::Webhook status;
};

void WebhookNotifier::add(const v1::Webhook& hook) {
  remove(hook.name());
  const auto queue = queues_[hook.name()] = std::make_shared<Queue>(hook);
  queue->stop = workers_.start([queue](const std::stop_token& stop) {
    const std::stop_callback wake(stop, [&] { queue->events.close(); });
    while (!stop.stop_requested()) {
      if (const std::optional<v1::Event> event = queue->events.pop(1h)) queue->send(*event, stop);
    }
  });
}

void WebhookNotifier::remove(const std::string& name) {
  if (const auto queue = queues_.extract(name)) queue.mapped()->stop.request_stop();
}

void WebhookNotifier::notify(const v1::Event& event) {
  if (!core::should_notify(event)) return;
  v1::Event dated = event;
  dated.set_unix_ms(platform::unix_ms());
  for (const auto& [name, queue] : queues_) queue->events.push_or_replace(dated);
}

std::vector<v1::Webhook> WebhookNotifier::list() const {
  std::vector<v1::Webhook> hooks;
  for (const auto& [name, queue] : queues_) {
    const std::scoped_lock lock(queue->mutex);
    hooks.push_back(queue->status);
  }
  return hooks;
}

}  // namespace sparkd::daemon
