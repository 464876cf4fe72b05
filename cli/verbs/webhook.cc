#include "cli/connection/find.h"
#include "cli/interaction.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/verbs/verbs.h"
#include "core/report/notice.h"

namespace sparkd::cli {
namespace {

Result<> show(const v1::Webhooks& hooks, const Arguments& arguments, const std::string& text) {
  if (arguments.json()) {
    print_json(hooks);
  } else {
    print(text);
  }
  return {};
}

v1::Webhook named(const Arguments& arguments) {
  v1::Webhook hook;
  hook.set_name(arguments.text("NAME"));
  return hook;
}

Result<v1::Webhook::Format> parse_format(const std::string& text) {
  for (const auto format : {v1::Webhook::JSON, v1::Webhook::NTFY, v1::Webhook::SLACK, v1::Webhook::DISCORD}) {
    if (core::lower(v1::Webhook::Format_Name(format)) == text) return format;
  }
  return bad_input(fmt::format("`{}` is not a format", text), "give json, ntfy, slack or discord", "--format");
}

Result<> add_webhook(const Arguments& arguments) {
  v1::Webhook hook = named(arguments);
  if (core::contains(hook.name(), "://"))
    return bad_input("a webhook needs a name", "write `sparkd webhook add NAME URL`");
  hook.set_url(arguments.has("URL") ? arguments.text("URL") : TRY(read_hidden("URL: ")));
  TRY(core::webhook_origin(hook.url()));
  hook.set_format(arguments.has("--format") ? TRY(parse_format(arguments.text("--format")))
                                            : core::guess_format(hook.url()));
  return show(TRY(TRY(find_controller(LocalCluster::kCreate)).add_webhook(hook)), arguments,
              fmt::format("{0} gets failures and recoveries, as {1}; `sparkd webhook test {0}` tries it", hook.name(),
                          core::lower(v1::Webhook::Format_Name(hook.format()))));
}

Result<> list_webhooks(const Arguments& arguments) {
  v1::Webhooks hooks;
  *hooks.mutable_webhooks() = TRY(TRY(find_controller()).status()).webhooks();
  std::vector<core::Strings> rows{{"WEBHOOK", "FORMAT", "HOST", "DELIVERED", "DROPPED", "TROUBLE"}};
  for (const v1::Webhook& it : hooks.webhooks()) {
    rows.push_back({it.name(), core::lower(v1::Webhook::Format_Name(it.format())), it.url(),
                    std::to_string(it.delivered()), std::to_string(it.dropped()), it.trouble()});
  }
  return show(hooks, arguments,
              rows.size() > 1 ? table(rows) : "No webhooks. Add one with `sparkd webhook add NAME URL`.");
}

Result<> test_webhook(const Arguments& arguments) {
  return show(TRY(TRY(find_controller()).test_webhook(named(arguments))), arguments, "A test message was delivered.");
}

Result<> remove_webhook(const Arguments& arguments) {
  return show(TRY(TRY(find_controller()).remove_webhook(named(arguments))), arguments,
              arguments.text("NAME") + " is removed");
}

}  // namespace

Verb webhook_verb() {
  const Parameter name{"NAME", "", "A name of your choice", Parameter::Count::kRequired};
  Verb verb{"webhook", "Have failures and recoveries sent to ntfy, Slack, Discord or any URL"};
  verb.verbs = {{"add",
                 "Add a webhook, or replace the one of that name",
                 {name,
                  {"URL", "", "Without it, it is read from a prompt or from standard input"},
                  {"--format", "json|ntfy|slack|discord", "What to send (default: by the URL's host, or else json)"},
                  json_flag()},
                 add_webhook},
                {"list", "List the webhooks, and what they have been sent", {json_flag()}, list_webhooks},
                {"test", "Send a test message", {name, json_flag()}, test_webhook},
                {"rm", "Delete a webhook", {name, json_flag()}, remove_webhook}};
  return verb;
}

}  // namespace sparkd::cli
