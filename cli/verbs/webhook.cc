#include "core/report/webhook.h"
#include "cli/input/prompt.h"
#include "cli/verbs/verbs.h"
#include "core/text/url.h"

namespace sparkd::cli {
namespace {

Result<v1::Webhook::Format> parse_format(const std::string& text) {
  for (const auto format : {v1::Webhook::JSON, v1::Webhook::NTFY, v1::Webhook::SLACK, v1::Webhook::DISCORD}) {
    if (core::lower(v1::Webhook::Format_Name(format)) == text) return format;
  }
  return bad_input(fmt::format("`{}` is not a format", text), "give json, ntfy, slack or discord");
}

struct WebhookOptions : JsonOptions {
  Text name = required("NAME", "A name of your choice");
};

struct AddWebhookOptions : JsonOptions {
  Text name = required("NAME", "A name of your choice");
  OptionalText url = positional("URL", "Without it, it is read from a prompt or from standard input");
  const std::optional<v1::Webhook::Format>& format = parsed("--format", "json|ntfy|slack|discord", parse_format,
                                                            "What to send (default: by the URL's host, or else json)");
};

Result<> add_webhook(const AddWebhookOptions& options) {
  auto hook = named<v1::Webhook>(options.name);
  if (core::contains(hook.name(), "://"))
    return bad_input("a webhook needs a name", "write `sparkd webhook add NAME URL`");
  hook.set_url(options.url ? *options.url : TRY(read_hidden("URL: ")));
  TRY(core::parse_url(hook.url()));
  hook.set_format(options.format.value_or(core::guess_format(hook.url())));
  return print_result(TRY(TRY(find_controller(LocalCluster::kCreate)).call(&Api::AddWebhook, hook)), options.json,
                      fmt::format("{0} gets failures and recoveries, as {1}; `sparkd webhook test {0}` tries it",
                                  hook.name(), core::lower(v1::Webhook::Format_Name(hook.format()))));
}

Result<> list_webhooks(const JsonOptions& options) {
  v1::Webhooks hooks;
  *hooks.mutable_webhooks() = TRY(TRY(find_controller()).status()).webhooks();
  std::vector<core::Strings> rows{{"WEBHOOK", "FORMAT", "HOST", "DELIVERED", "DROPPED", "TROUBLE"}};
  for (const v1::Webhook& it : hooks.webhooks()) {
    rows.push_back({it.name(), core::lower(v1::Webhook::Format_Name(it.format())), it.url(),
                    std::to_string(it.delivered()), std::to_string(it.dropped()), it.error()});
  }
  return print_result(hooks, options.json,
                      rows.size() > 1 ? table(rows) : "No webhooks. Add one with `sparkd webhook add NAME URL`.");
}

Result<> test_webhook(const WebhookOptions& options) {
  return print_result(TRY(TRY(find_controller()).call(&Api::TestWebhook, named<v1::Webhook>(options.name))),
                      options.json, "A test message was delivered.");
}

Result<> remove_webhook(const WebhookOptions& options) {
  return print_result(TRY(TRY(find_controller()).call(&Api::RemoveWebhook, named<v1::Webhook>(options.name))),
                      options.json, options.name + " is removed");
}

}  // namespace

Verb webhook_verb() {
  return verb_group("webhook", "Have failures and recoveries sent to ntfy, Slack, Discord or any URL",
                    {{"add", "Add a webhook, or replace the one of that name", add_webhook},
                     {"list", "List the webhooks, and what they have been sent", list_webhooks},
                     {"test", "Send a test message", test_webhook},
                     {"rm", "Delete a webhook", remove_webhook}});
}

}  // namespace sparkd::cli
