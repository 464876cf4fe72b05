#include "core/model/names.h"
#include "core/text/url.h"
#include "daemon/handlers/handlers.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

v1::Webhooks list_webhooks(const WebhookNotifier& notifier) {
  v1::Webhooks all;
  for (v1::Webhook& hook : notifier.list()) *all.add_webhooks() = std::move(hook);
  return all;
}

Result<v1::Webhook> find_webhook(State& state, const std::string& name) {
  const std::vector<v1::Webhook> hooks = TRY(state.store().webhooks());
  const auto found = std::ranges::find(hooks, name, &v1::Webhook::name);
  if (found == hooks.end())
    return bad_input(fmt::format("there is no webhook `{}`", name), "`sparkd webhook list` shows their names");
  return *found;
}

}  // namespace

Result<v1::Webhooks> add_webhook(State& state, WebhookNotifier& notifier, const v1::Webhook& request) {
  TRY(core::check_name(request.name(), "webhook"));
  TRY(core::parse_url(request.url()));
  v1::Webhook hook;
  hook.set_name(request.name());
  hook.set_url(request.url());
  hook.set_format(request.format());
  if (notifier.list().size() >= WebhookNotifier::kMaxWebhooks && !find_webhook(state, hook.name()))
    return bad_input(fmt::format("there are {} webhooks, which is the limit", WebhookNotifier::kMaxWebhooks),
                     "remove one");
  TRY(state.store().set_webhook(hook));
  state.record(core::EventType::kWebhook, "", fmt::format("the webhook {} is set", hook.name()), v1::Event::INFO);
  notifier.add(hook);
  return list_webhooks(notifier);
}

Result<v1::Webhooks> remove_webhook(State& state, WebhookNotifier& notifier, const std::string& name) {
  TRY(find_webhook(state, name));
  TRY(state.store().remove_webhook(name));
  notifier.remove(name);
  state.record(core::EventType::kWebhook, "", fmt::format("the webhook {} is removed", name), v1::Event::INFO);
  return list_webhooks(notifier);
}

Result<v1::Webhooks> test_webhook(const ControlHandle& control, OnLoop<WebhookNotifier> notifier,
                                  const std::string& name) {
  const v1::Webhook hook = TRY(control.call(find_webhook, name));
  v1::Event event = core::event_of(core::EventType::kTest, "this webhook works", v1::Event::INFO);
  event.set_unix_ms(platform::unix_ms());
  if (const Result<> sent = send_webhook(hook, event, {}); !sent)
    return fail(sent.error().cause, sent.error().remedy, sent.error().place);
  return notifier.call(list_webhooks);
}

}  // namespace sparkd::daemon
