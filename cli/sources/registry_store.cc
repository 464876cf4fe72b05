#include "cli/sources/registry_store.h"

#include <nlohmann/json.hpp>

#include "cli/output/terminal.h"
#include "cli/sources/remote.h"
#include "core/model/names.h"
#include "platform/crypto.h"
#include "platform/state_folders.h"

namespace sparkd::cli {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Registry, name, url, description, recipes, mods, tuning, visible, trusted)

namespace {

constexpr int kFormat = 1;

Path list_file() {
  return platform::user_config_root() / kRegistriesFile;
}
Path clone_of(const std::string& url) {
  return platform::user_cache_root() / relative_clone(url);
}

Result<Registries> read_list() {
  if (!platform::exists(list_file())) return Registries();
  const std::string text = TRY(platform::read_file(list_file()));
  try {
    const auto json = nlohmann::json::parse(text);
    TRY(platform::check_format(json.at("format").get<int>(), kFormat, list_file()));
    auto registries = json.at("registries").get<Registries>();
    for (Registry& registry : registries) registry.root = clone_of(registry.url);
    return registries;
  } catch (const nlohmann::json::exception& error) {
    return fail(fmt::format("the list of registries is damaged: {}", error.what()),
                "mend the file, or delete it and add them again", list_file());
  }
}

// One command at a time changes the list and the clones.
template <typename Change>
auto edit_list(Change change) -> decltype(change(std::declval<Registries&>())) {
  TRY(platform::make_folder(platform::user_config_root()));
  const platform::Fd turn = TRY(platform::await_folder_lock(platform::user_config_root()));
  Registries list = TRY(read_list());
  auto result = change(list);
  if (!result) return result;
  TRY(platform::write_file_durably(list_file(), list_text(list)));
  return result;
}

// The clone takes the old one's place only once it has been read.
Result<Registries> fetch(const std::string& url, const std::string& name) {
  const Path clone = clone_of(url);
  const Path new_clone = clone.native() + ".new";
  TRY(platform::remove_tree(new_clone));
  Result<Registries> found =
      git_clone(url, new_clone).and_then([&] { return at(without_credentials(url), read_layout(new_clone, name)); });
  if (!found) {
    (void)platform::remove_tree(new_clone);
    return found;
  }
  TRY(platform::replace_folder(clone, new_clone));
  for (Registry& registry : *found) {
    registry.url = url;
    registry.root = clone;
  }
  return found;
}

Failure unknown(const std::string& name, const Registries& list) {
  core::Strings names;
  for (const Registry& registry : list) names.push_back(registry.name);
  return bad_input(fmt::format("there is no registry `{}`{}", name, core::did_you_mean(name, names)),
                   "see `sparkd registry list`, or add it with `sparkd registry add`");
}

std::string name_in(std::string url) {
  while (url.ends_with('/')) url.pop_back();
  if (url.ends_with(".git")) url.resize(url.size() - std::string_view(".git").size());
  return core::name_from(url.substr(url.find_last_of("/:") + 1));
}

}  // namespace

Path relative_clone(const std::string& url) {
  return Path("registries") / platform::sha256_hex(url).substr(0, 16);
}

std::string list_text(const Registries& list) {
  const nlohmann::json json{{"format", kFormat}, {"registries", list}};
  return json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n";
}

Result<Registries> load_registries() {
  Registries list = TRY(read_list());
  if (const std::optional<Registry> bundled = bundled_registry();
      bundled && std::ranges::count(list, bundled->name, &Registry::name) == 0)
    list.push_back(*bundled);
  return list;
}

Result<Registry> open_registry(const std::string& name) {
  const Registries list = TRY(load_registries());
  const auto found = std::ranges::find(list, name, &Registry::name);
  if (found != list.end()) return platform::is_folder(found->root) ? *found : update_registry(name);
  const std::optional<Registry> known = well_known_registry(name);
  if (!known) return unknown(name, list);
  note(fmt::format("Adding the registry {} from {}", name, known->url));
  return TRY(add_registries(known->url, name, false)).front();
}

Result<Registries> add_registries(const std::string& url, const std::string& name, bool trusted) {
  if (!name.empty()) TRY(core::check_name(name, "registry"));
  return edit_list([&](Registries& list) -> Result<Registries> {
    Registries added = TRY(fetch(url, name.empty() ? name_in(url) : name));
    if (std::ranges::count(added, name, &Registry::name) > 0) {
      std::erase_if(added, [&](const Registry& it) { return it.name != name; });
    } else if (!name.empty()) {
      added.front().name = name;
    }
    for (Registry& registry : added) {
      TRY(core::check_name(registry.name, "registry"));
      registry.trusted = trusted;
      const auto old = std::ranges::find(list, registry.name, &Registry::name);
      if (old != list.end() && old->url != url) {
        return bad_input(
            fmt::format("the name `{}` is taken by the registry at {}", old->name, without_credentials(old->url)),
            "give this one another --name, or remove that one");
      }
      (old != list.end() ? *old : list.emplace_back()) = registry;
    }
    return added;
  });
}

Result<Registry> update_registry(const std::string& name) {
  return edit_list([&](Registries& list) -> Result<Registry> {
    const auto old = std::ranges::find(list, name, &Registry::name);
    if (old == list.end()) return unknown(name, list);
    const Registries found = TRY(fetch(old->url, name));
    auto same = std::ranges::find(found, name, &Registry::name);
    if (same == found.end()) same = std::ranges::find(found, old->recipes, &Registry::recipes);
    Registry renewed = same != found.end() ? *same : found.front();
    renewed.name = name;
    renewed.trusted = old->trusted;
    return *old = renewed;
  });
}

Result<> remove_registry(const std::string& name) {
  return edit_list([&](Registries& list) -> Result<> {
    const auto found = std::ranges::find(list, name, &Registry::name);
    if (found == list.end()) return unknown(name, list);
    const Path clone = found->root;
    list.erase(found);
    return std::ranges::count(list, clone, &Registry::root) == 0 ? platform::remove_tree(clone) : Result<>();
  });
}

}  // namespace sparkd::cli
