#include "daemon/handlers/webhooks.h"

#include "core/model/names.h"
#include "core/report/webhook.h"
#include "core/text/url.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

v1::Webhooks all_of(const Notifier& notifier) {
  v1::Webhooks all;
  for (v1::Webhook& hook : notifier.list()) *all.add_webhooks() = std::move(hook);
  return all;
}

Result<v1::Webhook> find_webhook(const Store& store, const std::string& name) {
  const std::vector<v1::Webhook> hooks = TRY(store.webhooks());
  const auto found = std::ranges::find(hooks, name, &v1::Webhook::name);
  if (found == hooks.end())
    return bad_input(fmt::format("there is no webhook `{}`", name), "`sparkd webhook list` shows their names");
  return *found;
}

}  // namespace

Result<v1::Webhooks> add_webhook(Controller& controller, const v1::Webhook& request) {
  TRY(core::check_name(request.name(), "webhook"));
  TRY(core::parse_url(request.url()));
  v1::Webhook hook;
  hook.set_name(request.name());
  hook.set_url(request.url());
  hook.set_format(request.format());
  return controller.loop.call([&]() -> Result<v1::Webhooks> {
    if (controller.notifier.list().size() >= Notifier::kMostWebhooks &&
        !find_webhook(controller.state.store(), hook.name()))
      return bad_input(fmt::format("there are {} webhooks, which is the limit", Notifier::kMostWebhooks), "remove one");
    TRY(controller.state.store().set_webhook(hook));
    controller.notifier.add(hook);
    return all_of(controller.notifier);
  });
}

Result<v1::Webhooks> remove_webhook(Controller& controller, const std::string& name) {
  return controller.loop.call([&]() -> Result<v1::Webhooks> {
    TRY(find_webhook(controller.state.store(), name));
    TRY(controller.state.store().remove_webhook(name));
    controller.notifier.remove(name);
    return all_of(controller.notifier);
  });
}

Result<v1::Webhooks> test_webhook(Controller& controller, const std::string& name) {
  const v1::Webhook hook = TRY(controller.loop.call([&] { return find_webhook(controller.state.store(), name); }));
  v1::Event event = core::event_of(core::EventType::kTest, "this webhook works", v1::Event::INFO);
  event.set_unix_ms(platform::unix_ms());
  if (const Result<> sent = deliver(hook, event, {}); !sent)
    return fail(sent.error().cause, sent.error().remedy, sent.error().place);
  return controller.loop.call([&] { return all_of(controller.notifier); });
}

}  // namespace sparkd::daemon
