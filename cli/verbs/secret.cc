#include "cli/input/prompt.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

constexpr const char* kWhichSecret = "A variable's name, such as HF_TOKEN";

struct SetSecretOptions : JsonOptions {
  Text name = required("NAME", kWhichSecret);
  // A value is parsed only so that it can be refused without being printed.
  List value = positionals("VALUE", "");
};

struct RemoveSecretOptions : JsonOptions {
  Text name = required("NAME", kWhichSecret);
  Flag yes = flag("--yes,-y", "Do not ask, even if a deployment names it");
  Flag force = flag("--force", "The same");
};

std::string outdated_in(const v1::Secret& secret) {
  return core::join({secret.outdated_in().begin(), secret.outdated_in().end()}, " ");
}

Result<> set_secret(const SetSecretOptions& options) {
  auto secret = named<v1::Secret>(options.name);
  // The name is not repeated, since it may be NAME=VALUE.
  if (!core::is_variable_name(secret.name()) || !options.value.empty())
    return bad_input("give only the name, such as HF_TOKEN: a value here would stay in your shell's history",
                     "type it at the prompt, or pipe it in");
  const Client client = TRY(find_controller(LocalCluster::kCreate));
  secret.set_value(TRY(read_hidden(fmt::format("Value of {}: ", secret.name()))));
  const v1::Secrets secrets = TRY(client.call(&Api::SetSecret, secret));
  for (const v1::Secret& it : secrets.secrets()) {
    if (it.name() == secret.name() && !it.outdated_in().empty())
      note("These get it with their next `sparkd restart`: " + outdated_in(it));
  }
  return print_result(secrets, options.json, secret.name() + " is set");
}

Result<> list_secrets(const JsonOptions& options) {
  const v1::Secrets secrets = TRY(TRY(find_controller()).call(&Api::ListSecrets));
  std::vector<core::Strings> rows{{"SECRET", "CHANGED", "AWAITS A RESTART OF"}};
  for (const v1::Secret& it : secrets.secrets())
    rows.push_back({it.name(), local_time(it.changed_unix_ms()), outdated_in(it)});
  return print_result(secrets, options.json,
                      rows.size() > 1 ? table(rows) : "No secrets. Set one with `sparkd secret set NAME`.");
}

Result<> remove_secret(const RemoveSecretOptions& options) {
  auto secret = named<v1::Secret>(options.name);
  const Client client = TRY(find_controller());
  for (const v1::Secrets all = TRY(client.call(&Api::ListSecrets)); const v1::Secret& it : all.secrets()) {
    if (it.name() != secret.name() || it.needed_by().empty()) continue;
    TRY(ask_to_delete(fmt::format("{}, which {} names", it.name(), it.needed_by(0)), options.yes || options.force,
                      options.json));
    secret.set_force(true);
  }
  return print_result(TRY(client.call(&Api::RemoveSecret, secret)), options.json,
                      secret.name() + " is removed; ranks that run keep it until they end");
}

}  // namespace

Verb secret_verb() {
  return verb_group("secret", "Keep tokens and keys out of recipes",
                    {{"set", "Store a secret, read from a prompt or from standard input", set_secret},
                     {"list", "List the secrets' names", list_secrets},
                     {"rm", "Delete a secret", remove_secret}},
                    "An engine gets HF_TOKEN, and each secret that its recipe names as $NAME.");
}

}  // namespace sparkd::cli
