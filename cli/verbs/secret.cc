#include "cli/connection/find.h"
#include "cli/interaction.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

std::string outdated_in(const v1::Secret& secret) {
  return core::join({secret.outdated_in().begin(), secret.outdated_in().end()}, " ");
}

void show(const v1::Secrets& secrets, const Arguments& arguments, const std::string& text) {
  if (arguments.json()) {
    print_json(secrets);
  } else {
    print(text);
  }
}

Result<> set_secret(const Arguments& arguments) {
  v1::Secret secret;
  secret.set_name(arguments.text("NAME"));
  // The name is not repeated, since it may be NAME=VALUE.
  if (!core::is_variable_name(secret.name()) || arguments.has("VALUE"))
    return bad_input("give only the name, such as HF_TOKEN: a value here would stay in your shell's history",
                     "type it at the prompt, or pipe it in");
  const Client client = TRY(find_controller(LocalCluster::kCreate));
  secret.set_value(TRY(read_hidden(fmt::format("Value of {}: ", secret.name()))));
  const v1::Secrets secrets = TRY(client.set_secret(secret));
  for (const v1::Secret& it : secrets.secrets()) {
    if (it.name() == secret.name() && !it.outdated_in().empty())
      note("These get it with their next `sparkd restart`: " + outdated_in(it));
  }
  show(secrets, arguments, secret.name() + " is set");
  return {};
}

Result<> list_secrets(const Arguments& arguments) {
  const v1::Secrets secrets = TRY(TRY(find_controller()).list_secrets());
  std::vector<core::Strings> rows{{"SECRET", "CHANGED", "AWAITS A RESTART OF"}};
  for (const v1::Secret& it : secrets.secrets())
    rows.push_back({it.name(), local_time(it.changed_unix_ms()), outdated_in(it)});
  show(secrets, arguments, rows.size() > 1 ? table(rows) : "No secrets. Set one with `sparkd secret set NAME`.");
  return {};
}

Result<> remove_secret(const Arguments& arguments) {
  v1::Secret secret;
  secret.set_name(arguments.text("NAME"));
  const Client client = TRY(find_controller());
  for (const v1::Secrets all = TRY(client.list_secrets()); const v1::Secret& it : all.secrets()) {
    if (it.name() != secret.name() || it.needed_by().empty()) continue;
    if (!arguments.has("--force"))
      TRY(ask_to_delete(arguments, fmt::format("{}, which {} names", it.name(), it.needed_by(0))));
    secret.set_force(true);
  }
  show(TRY(client.remove_secret(secret)), arguments,
       secret.name() + " is removed; ranks that run keep it until they end");
  return {};
}

}  // namespace

Verb secret_verb() {
  const Parameter name{"NAME", "", "A variable's name, such as HF_TOKEN", Parameter::Count::kRequired};
  Verb verb{"secret", "Keep tokens and keys out of recipes"};
  verb.footer = "An engine gets HF_TOKEN, and each secret that its recipe names as $NAME.";
  verb.verbs = {
      {"set",
       "Store a secret, read from a prompt or from standard input",
       {name, {"VALUE", "", "", Parameter::Count::kMany}, json_flag()},
       set_secret},
      {"list", "List the secrets' names", {json_flag()}, list_secrets},
      {"rm",
       "Delete a secret",
       {name, {"--yes,-y", "", "Do not ask, even if a deployment names it"}, {"--force", "", "The same"}, json_flag()},
       remove_secret}};
  return verb;
}

}  // namespace sparkd::cli
