// `gateway`, and the two verbs that configure it: `alias` and `key`.
#include "cli/verbs/verbs.h"
#include "core/connect/target.h"
#include "core/gateway/alias.h"
#include "core/gateway/routes.h"
#include "core/recipe/json.h"

namespace sparkd::cli {
namespace {

using Rows = std::vector<core::Strings>;

struct SetAliasOptions : JsonOptions {
  Text name = required("NAME", "What clients give as `model`. A * stands for any text, so '*' is the default model");
  Text model = text("MODEL", "", "A deployment, or a model that one serves; with --url, that server's name for it");
  List defaults = repeatable("--default", "KEY=VALUE", "A parameter for requests that lack it; repeatable");
  List forced = repeatable("--forced", "KEY=VALUE", "A parameter for all requests; repeatable");
  List force = repeatable("--force", "KEY=VALUE", "");  // Another spelling, which the help leaves out.
  Text url = text("--url", "URL", "Of a server outside the cluster, such as http://HOST:8000/v1");
  Text api_key_secret = text("--api-key-secret", "NAME", "The secret that holds that server's key");
};

struct RemoveAliasOptions : JsonOptions {
  Text name = required("NAME", "What clients give as `model`");
};

struct KeyOptions : JsonOptions {
  Text name = required("NAME", "Whose key it is; the metrics are labelled with it");
};

Result<v1::ApiKey::Priority> parse_priority(const std::string& text) {
  if (text == "high") return v1::ApiKey::HIGH;
  if (text == "normal") return v1::ApiKey::NORMAL;
  if (text == "low") return v1::ApiKey::LOW;
  return bad_input(fmt::format("`{:.80}` is no priority", text), "give high, normal or low");
}

struct KeyRightsOptions : KeyOptions {
  const std::optional<v1::ApiKey::Priority>& priority =
      parsed("--priority", "LEVEL", parse_priority, "high, normal or low; a key's prompts make way for a higher key's");
  Number max_concurrent =
      number("--max-concurrent", "N", {0, 100'000}, "The requests that it may have running; more wait. 0 is no limit");
  List models = comma_list("--model", "NAME", "A model, deployment or pattern that it may use; repeatable. '*' is all");
};

// Changes only what the options name.
v1::ApiKey with_rights(v1::ApiKey key, const KeyRightsOptions& options, const v1::GatewayStatus& status) {
  key.set_priority(options.priority.value_or(key.priority()));
  key.set_max_concurrent(options.max_concurrent.value_or(key.max_concurrent()));
  if (!options.models.empty()) key.mutable_models()->Assign(options.models.begin(), options.models.end());
  if (core::has(options.models, "*")) key.clear_models();
  for (const std::string& name : options.models) {
    const auto is_named = [&](const v1::GatewayStatus::Model& it) { return core::allows(status, {name}, it.name()); };
    if (name != "*" && std::ranges::none_of(status.models(), is_named))
      warn(fmt::format("the gateway has no model `{}` now; `sparkd gateway` lists them", name));
  }
  return key;
}

std::string keys_text(const v1::GatewayStatus& status) {
  Rows rows{{"KEY", "ENDS WITH", "MADE", "REQUESTS", "PRIORITY", "AT ONCE", "MODELS"}};
  for (const v1::ApiKey& it : status.keys()) {
    rows.push_back({it.name(), it.hint(), local_time(it.created_unix_ms()), std::to_string(it.requests()),
                    priority_name(it), it.max_concurrent() > 0 ? std::to_string(it.max_concurrent()) : "-",
                    it.models().empty() ? "*" : core::join({it.models().begin(), it.models().end()}, ",")});
  }
  return rows.size() > 1 ? table(rows) : "No keys. Make one with `sparkd key create NAME`.";
}

std::string access_text(const v1::GatewayStatus& status) {
  if (status.urls().empty()) return "There is no gateway: " + status.error();
  std::string text = "The gateway is at " + core::join({status.urls().begin(), status.urls().end()}, " and ") + ".\n";
  text += status.keys().empty() ? "This machine needs no key; any other needs one from `sparkd key create NAME`."
                                : "Every request needs a key; see `sparkd key list`.";
  return status.loopback_only() ? text + "\nFor other machines, run `sudo sparkd init --gateway 0.0.0.0:8433`." : text;
}

Result<> show_gateway(const JsonOptions& options) {
  const v1::GatewayStatus status = TRY(TRY(find_controller()).gateway());
  Rows rows{{"MODEL", "KIND", "DEPLOYMENT", "STATE", "CONTEXT", "IN FLIGHT", "WAITING", "NOTE"}};
  for (const v1::GatewayStatus::Model& it : status.models()) {
    rows.push_back({it.name(), it.kind(), or_dash(it.deployment()), it.state(),
                    it.context_tokens() > 0 ? std::to_string(it.context_tokens()) : "-", std::to_string(it.in_flight()),
                    std::to_string(it.waiting()), it.reason()});
  }
  return print_result(status, options.json,
                      access_text(status) + "\n\n" +
                          (rows.size() > 1 ? table(rows) : "No models. Start one with `sparkd run RECIPE`."));
}

Result<std::string> parameters_of(const core::Strings& settings, const char* flag) {
  std::string object;
  for (const std::string& text : settings) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos)
      return bad_input(fmt::format("`{}` has no value", text), "write it as KEY=VALUE", flag);
    std::string value = text.substr(equals + 1);
    if (value.starts_with('.') && core::to_number("0" + value)) value.insert(0, "0");
    object = TRY(at(
        flag, core::with_json_field(object.empty() ? "{}" : object, core::split(text.substr(0, equals), '.'), value)));
  }
  return object;
}

Result<> set_alias(const SetAliasOptions& options) {
  v1::Alias alias;
  alias.set_name(options.name);
  alias.set_model(options.model);
  alias.set_url(options.url);
  alias.set_api_key_secret(options.api_key_secret);
  alias.set_defaults(TRY(parameters_of(options.defaults, "--default")));
  core::Strings forced = options.forced;
  forced.insert(forced.end(), options.force.begin(), options.force.end());
  alias.set_forced(TRY(parameters_of(forced, "--forced")));
  if (core::contains(alias.model(), "://")) return bad_input("a URL is not a model", "give it with --url");
  TRY(core::check_alias(alias));
  const Client client = TRY(find_controller(LocalCluster::kCreate));
  const v1::GatewayStatus before = TRY(client.gateway());
  const v1::GatewayStatus status = TRY(client.call(&Api::SetAlias, alias));
  for (const v1::GatewayStatus::Model& it : before.models()) {
    if (it.name() == alias.name() && it.kind() != "alias")
      warn(fmt::format("requests for the {} {} now go through the alias", it.kind(), it.name()));
  }
  const auto model = std::ranges::find(status.models(), alias.name(), &v1::GatewayStatus::Model::name);
  if (model != status.models().end() && model->state() == core::name_of(core::Route::State::kDown))
    warn(model->reason());
  return print_result(status, options.json,
                      fmt::format("{} stands for {}", alias.name(), alias.url().empty() ? alias.model() : alias.url()));
}

Result<> list_aliases(const JsonOptions& options) {
  const v1::GatewayStatus status = TRY(TRY(find_controller()).gateway());
  Rows rows{{"ALIAS", "MODEL", "URL", "DEFAULTS", "FORCED"}};
  for (const v1::Alias& it : status.aliases())
    rows.push_back({it.name(), or_dash(it.model()), or_dash(it.url()), or_dash(it.defaults()), or_dash(it.forced())});
  return print_result(status, options.json,
                      rows.size() > 1 ? table(rows) : "No aliases. Add one with `sparkd alias set NAME MODEL`.");
}

Result<> remove_alias(const RemoveAliasOptions& options) {
  return print_result(TRY(TRY(find_controller()).call(&Api::RemoveAlias, named<v1::Alias>(options.name))), options.json,
                      "The alias " + options.name + " is removed");
}

Result<> create_key(const KeyRightsOptions& options) {
  const Client client = TRY(find_controller(LocalCluster::kCreate));
  const v1::ApiKey key =
      TRY(client.call(&Api::CreateKey, with_rights(named<v1::ApiKey>(options.name), options, TRY(client.gateway()))));
  options.json ? print_json(key) : print(key.key());
  note("It is shown only this once. " + access_text(TRY(client.gateway())));
  return {};
}

Result<> set_key(const KeyRightsOptions& options) {
  if (options.first_given_except({&options.name, &options.json}).empty())
    return bad_input("nothing is to be changed", "give --priority, --max-concurrent or --model");
  const Client client = TRY(find_controller());
  const v1::GatewayStatus before = TRY(client.gateway());
  const auto known = std::ranges::find(before.keys(), options.name, &v1::ApiKey::name);
  const v1::ApiKey key = known != before.keys().end() ? *known : named<v1::ApiKey>(options.name);
  const v1::GatewayStatus status = TRY(client.call(&Api::SetKey, with_rights(key, options, before)));
  return print_result(status, options.json, keys_text(status));
}

Result<> list_keys(const JsonOptions& options) {
  const v1::GatewayStatus status = TRY(TRY(find_controller()).gateway());
  return print_result(status, options.json, keys_text(status));
}

Result<> revoke_key(const KeyOptions& options) {
  const v1::GatewayStatus status = TRY(TRY(find_controller()).call(&Api::RevokeKey, named<v1::ApiKey>(options.name)));
  if (status.keys().empty()) warn("that was the last key, so programs on the head need none, and others cannot get in");
  return print_result(status, options.json, options.name + " is revoked");
}

}  // namespace

Verb gateway_verb() {
  return {"gateway", "Show the one endpoint for every model, and what it serves", show_gateway,
          "`sparkd connect CLIENT` sets up a coding agent or a chat page to use it."};
}

Verb alias_verb() {
  return verb_group("alias", "Give a model another name, with parameters of its own",
                    {{"set", "Add an alias, or replace the one of that name", set_alias,
                      "A value is JSON, or else text. Dots lead into objects."},
                     {"list", "List the aliases", list_aliases},
                     {"rm", "Delete an alias", remove_alias}});
}

Verb key_verb() {
  return verb_group("key", "Manage the gateway's API keys",
                    {{"create", "Make a key and print it; from then on, every request needs one", create_key},
                     {"set", "Change a key's priority, limit or models", set_key},
                     {"list", "List the keys, with their requests since the controller started", list_keys},
                     {"revoke", "Refuse a key from now on", revoke_key}});
}

}  // namespace sparkd::cli
