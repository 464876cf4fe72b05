#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/sources/registries.h"
#include "cli/sources/remote.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

void show(const Registries& registries, const Arguments& arguments) {
  std::vector<RegistryRow> rows;
  std::vector<core::Strings> lines{{"REGISTRY", "RECIPES", "TRUSTED", "FROM"}};
  for (const Registry& it : registries) {
    const RegistryRow& row =
        rows.emplace_back(RegistryRow{it.name, without_credentials(it.url), it.description, it.root, it.trusted,
                                      it.visible, recipe_files(it.root / it.recipes).size()});
    lines.push_back(
        {row.name, std::to_string(row.recipes), row.trusted ? "yes" : "no", row.url.empty() ? row.folder : row.url});
  }
  if (arguments.json()) {
    print_json(rows);
  } else {
    print(rows.empty() ? "No registries. Add one with `sparkd registry add URL`." : table(lines));
  }
}

Result<> add_registry(const Arguments& arguments) {
  const core::Strings words = arguments.all("URL");
  if (words.empty() || words.size() > 2)
    return bad_input("give the repository's address",
                     "write `sparkd registry add URL`, with a name before it if you like");
  std::string name = arguments.text("--name", words.size() == 2 ? words.front() : "");
  std::string url = words.back();
  if (const std::optional<Registry> known = well_known_registry(url)) {
    if (name.empty()) name = known->name;
    url = known->url;
  } else if (std::error_code ignored; platform::is_folder(url)) {
    url = std::filesystem::canonical(url, ignored);
  }
  show(TRY(add_registries(url, name, arguments.has("--trust"))), arguments);
  return {};
}

Result<> list_registries(const Arguments& arguments) {
  show(TRY(load_registries()), arguments);
  return {};
}

// One that cannot be reached does not hold the others back.
Result<> update(const Arguments& arguments) {
  core::Strings names = arguments.all("NAME");
  for (const Registry& registry : names.empty() ? TRY(load_registries()) : Registries()) {
    if (!registry.url.empty()) names.push_back(registry.name);
  }
  Registries updated;
  Result<> outcome;
  for (const std::string& name : names) {
    const Result<Registry> registry = update_registry(name);
    if (registry) {
      updated.push_back(*registry);
      continue;
    }
    add_failure(outcome, registry.error());
  }
  if (outcome || !updated.empty()) show(updated, arguments);
  return outcome;
}

Result<> forget_registry(const Arguments& arguments) {
  TRY(remove_registry(arguments.text("NAME")));
  if (arguments.json()) {
    print_json_list("removed", arguments.all("NAME"), {});
  } else {
    print(fmt::format("{} is removed", arguments.text("NAME")));
  }
  return {};
}

}  // namespace

Verb registry_verb() {
  using enum Parameter::Count;
  Verb verb{"registry", "Manage the git repositories that recipes and mods come from"};
  verb.verbs = {{"add",
                 "Clone a repository, and add the registries in it",
                 {{"URL", "", "Its address, or one of official, experimental, community, eugr and atlas", kMany},
                  {"--name", "NAME", "The registry's name (default: its own)"},
                  {"--trust", "", "Run its recipes and mods without asking, whatever they come to hold"},
                  json_flag()},
                 add_registry},
                {"list", "List the registries", {json_flag()}, list_registries},
                {"update", "Fetch registries anew", {{"NAME", "", "Which (default: all)", kMany}, json_flag()}, update},
                {"remove",
                 "Forget a registry; its deployments go on",
                 {{"NAME", "", "The registry", kRequired}, json_flag()},
                 forget_registry}};
  return verb;
}

}  // namespace sparkd::cli
