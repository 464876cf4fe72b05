#include "cli/sources/console_home.h"
#include "cli/sources/registry_store.h"
#include "cli/sources/remote.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

struct AddRegistryOptions : JsonOptions {
  List words = positionals("URL", "Its address, or one of official, experimental, community, eugr and atlas");
  OptionalText name = option("--name", "NAME", "The registry's name (default: its own)");
  Flag trust = flag("--trust", "Run its recipes and mods without asking, whatever they come to hold");
};

struct UpdateRegistryOptions : JsonOptions {
  List names = positionals("NAME", "Which (default: all)");
};

struct RemoveRegistryOptions : JsonOptions {
  Text name = required("NAME", "The registry");
};

void show(const Registries& registries, bool json) {
  std::vector<RegistryRow> rows;
  std::vector<core::Strings> lines{{"REGISTRY", "RECIPES", "TRUSTED", "FROM"}};
  for (const Registry& it : registries) {
    const RegistryRow& row =
        rows.emplace_back(RegistryRow{it.name, without_credentials(it.url), it.description, it.root, it.trusted,
                                      it.visible, recipe_files(it.root / it.recipes).size()});
    lines.push_back(
        {row.name, std::to_string(row.recipes), row.trusted ? "yes" : "no", row.url.empty() ? row.folder : row.url});
  }
  json ? print_json(rows)
       : print(rows.empty() ? "No registries. Add one with `sparkd registry add URL`." : table(lines));
}

// A trust that is withdrawn here must not live on in a browser.
void tell_console() {
  const Result<Client> client = find_controller();
  if (!client || client->call(&Api::ListSessions).value_or(v1::ConsoleSessionList()).sessions().empty()) return;
  const Result<> told = platform::pack(copy_registries()).and_then([&](const std::string& archive) -> Result<> {
    v1::BlobRef files;
    files.set_digest(TRY(client->put_blob(archive)));
    TRY(client->call(&Api::ShareRegistries, files));
    return {};
  });
  if (!told) warn("the console's sessions keep the earlier registries: " + one_line(told.error()));
}

Result<> add_registry(const AddRegistryOptions& options) {
  const core::Strings& words = options.words;
  if (words.empty() || words.size() > 2)
    return bad_input("give the repository's address",
                     "write `sparkd registry add URL`, with a name before it if you like");
  std::string name = options.name.value_or(words.size() == 2 ? words.front() : "");
  std::string url = words.back();
  if (const std::optional<Registry> known = well_known_registry(url)) {
    if (name.empty()) name = known->name;
    url = known->url;
  } else if (std::error_code ignored; platform::is_folder(url)) {
    url = std::filesystem::canonical(url, ignored);
  }
  show(TRY(add_registries(url, name, options.trust)), options.json);
  tell_console();
  return {};
}

Result<> list_registries(const JsonOptions& options) {
  show(TRY(load_registries()), options.json);
  return {};
}

// A registry that cannot be reached does not hold the others back.
Result<> update(const UpdateRegistryOptions& options) {
  core::Strings names = options.names;
  for (const Registry& registry : names.empty() ? TRY(load_registries()) : Registries()) {
    if (!registry.url.empty()) names.push_back(registry.name);
  }
  Registries updated;
  Result<> outcome;
  for (const std::string& name : names) {
    const Result<Registry> registry = update_registry(name);
    registry ? updated.push_back(*registry) : add_failure(outcome, registry.error());
  }
  if (outcome || !updated.empty()) show(updated, options.json);
  tell_console();
  return outcome;
}

Result<> forget_registry(const RemoveRegistryOptions& options) {
  TRY(remove_registry(options.name));
  tell_console();
  options.json ? print_json_list("removed", {options.name}, {}) : print(fmt::format("{} is removed", options.name));
  return {};
}

}  // namespace

Verb registry_verb() {
  return verb_group("registry", "Manage the git repositories that recipes and mods come from",
                    {{"add", "Clone a repository, and add the registries in it", add_registry},
                     {"list", "List the registries", list_registries},
                     {"update", "Fetch registries anew", update},
                     {"remove", "Forget a registry; its deployments go on", forget_registry}});
}

}  // namespace sparkd::cli
