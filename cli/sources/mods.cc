#include "cli/sources/mods.h"

#include <algorithm>

#include <unistd.h>

#include "cli/sources/registry_store.h"
#include "core/text/text.h"
#include "platform/archive.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

using platform::Tree;

Path normal(const Path& path) {
  std::error_code ignored;
  const Path whole = std::filesystem::absolute(path, ignored).lexically_normal();
  return whole.has_filename() ? whole : whole.parent_path();
}

// These are the recipe's folder, and the root of the repository that holds it.
std::vector<Path> search_roots(const Path& recipe_file) {
  const Path home = normal(recipe_file).parent_path();
  std::vector<Path> roots{home, home.parent_path()};
  for (Path folder = home; folder != folder.root_path(); folder = folder.parent_path()) {
    if (folder.filename() == "recipes") roots.push_back(folder.parent_path());
    if (!platform::exists(folder / ".git")) continue;
    roots.push_back(folder);
    break;
  }
  return roots;
}

// Zipping a folder puts everything one level down.
Tree without_wrapper(Tree tree) {
  std::erase_if(tree, [](const auto& entry) { return entry.first.starts_with("__MACOSX"); });
  if (tree.empty() || tree.contains("run.sh")) return tree;
  const std::string prefix = tree.begin()->first + "/";
  Tree inner;
  for (const auto& [name, entry] : tree) {
    if (name.starts_with(prefix)) inner.emplace(name.substr(prefix.size()), entry);
  }
  return inner.size() + 1 == tree.size() ? inner : tree;
}

Failure lacks_script() {
  return bad_input("the mod has no run.sh", "put the script that applies it at the top of its folder or zip");
}

Result<> check_exists(const Path& mod) {
  if (!platform::exists(mod))
    return bad_input("there is no such mod", "give the path of a folder or a zip that holds run.sh");
  if (platform::is_folder(mod) && !platform::exists(mod / "run.sh")) return lacks_script();
  return {};
}

Result<std::string> pack_checked(const Path& mod) {
  TRY(check_exists(mod));
  if (std::error_code ignored;
      !platform::is_folder(mod) && std::filesystem::file_size(mod, ignored) > platform::kMaxTreeBytes) {
    return bad_input("it is not a file within the limit of 200 MiB",
                     "mount large files with -v, or put them in the image");
  }
  const Tree tree =
      platform::is_folder(mod)
          ? TRY(platform::read_tree(mod))
          : without_wrapper(TRY(platform::unpack(TRY(platform::read_file(mod, platform::kMaxTreeBytes)))));
  const auto script = tree.find("run.sh");
  if (script == tree.end() || script->second.type == platform::TreeEntry::Type::kFolder) return lacks_script();
  const std::string& text = script->second.content;
  if (text.starts_with("\xef\xbb\xbf") || text.starts_with("\xff\xfe") ||
      text.substr(0, text.find('\n')).ends_with('\r')) {
    return bad_input("run.sh has Windows line endings or a byte order mark, which bash cannot run",
                     "convert it with `dos2unix run.sh`");
  }
  return platform::pack(tree);
}

std::optional<Path> folder_or_zip(const Path& place) {
  for (const char* ending : {"", ".zip"}) {
    if (platform::exists(place.native() + ending)) return place.native() + ending;
  }
  return std::nullopt;
}

std::string without_prefix(const std::string& entry) {
  return entry.starts_with("mods/") ? entry.substr(entry.find('/') + 1) : entry;
}

std::optional<FoundMod> find_among(const std::vector<Path>& places, const std::optional<Registry>& registry) {
  for (const Path& place : places) {
    const std::optional<Path> path = folder_or_zip(place);
    // A folder that happens to have the mod's name does not hide the mod.
    if (!path ||
        (platform::is_folder(*path) && !platform::exists(*path / "run.sh") && path->parent_path().filename() != "mods"))
      continue;
    if (!registry || is_inside(*path, registry->root)) return FoundMod{*path, registry};
  }
  return std::nullopt;
}

std::optional<FoundMod> find_in_registry(const Registry& registry, const std::string& entry) {
  return find_among({registry.root / registry.mods / without_prefix(entry), registry.root / entry}, registry);
}

std::optional<FoundMod> find_shipped(const std::string& entry) {
  const std::string name = without_prefix(entry);
  const Path folder = platform::shipped_folder() / "mods" / name;
  return !core::contains(name, "/") && platform::exists(folder / "run.sh") ? std::optional(FoundMod{folder})
                                                                           : std::nullopt;
}

Result<FoundMod> find_by_reference(const std::string& reference) {
  const size_t slash = std::min(reference.find('/'), reference.size() - 1);
  const Registry registry = TRY(open_registry(reference.substr(1, slash - 1)));
  if (auto found = find_in_registry(registry, reference.substr(slash + 1))) return *found;
  return bad_input(fmt::format("the mod `{}` was not found in its registry", reference),
                   "check its name, or run `sparkd registry update`");
}

// sparkrun's recipes name spark-vllm-docker's mods as if they were their own. That registry is fetched unasked only for
// a recipe from one of sparkrun's.
Result<bool> has_fallback(const RecipeFile& recipe) {
  const std::optional<Registry> known = recipe.registry ? well_known_registry(recipe.registry->name) : std::nullopt;
  const Registries added = TRY(load_registries());
  return std::ranges::count(added, kScriptsRegistry, &Registry::name) > 0 ||
         (known && known->url == recipe.registry->url);
}

}  // namespace

std::vector<Path> repository_roots(const RecipeFile& recipe) {
  std::vector<Path> roots;
  for (const Path& root : recipe.file.empty() ? std::vector<Path>() : search_roots(recipe.file)) {
    if (!core::has(roots, root) && (!recipe.registry || is_inside(root, recipe.registry->root))) roots.push_back(root);
  }
  return roots;
}

std::string base_name(const std::string& path) {
  return normal(path).filename();
}

std::string mod_name(const std::string& reference) {
  const Path name = base_name(reference);
  return core::lower(name.extension().native()) == ".zip" ? name.stem() : name;
}

Result<FoundMod> find_mod(const core::Value& entry, const RecipeFile& recipe) {
  const std::string& name = entry.text;
  if (name.starts_with('@')) return at(entry.place(), find_by_reference(name));
  const std::string bare = without_prefix(name);
  core::Strings searched;
  std::vector<Path> places;
  std::vector<Path> roots = repository_roots(recipe);
  if (!recipe.file.empty() && !core::has(roots, normal(".")) &&
      (!recipe.registry || is_inside(".", recipe.registry->root)))
    roots.push_back(normal("."));
  for (const Path& root : roots) {
    if (searched.empty()) places.push_back(root / bare);
    places.insert(places.end(), {root / name, root / "mods" / bare});
    searched.push_back(root);
  }
  std::optional<FoundMod> found = bare.empty() ? std::nullopt : find_among(places, recipe.registry);
  if (!found && recipe.registry) found = find_in_registry(*recipe.registry, name);
  if (!found && !bare.empty() && TRY(has_fallback(recipe)))
    found = find_in_registry(TRY(open_registry(kScriptsRegistry)), name);
  if (!found && !bare.empty() && recipe.trusted()) found = find_shipped(name);
  if (found) return *found;
  return bad_input(
      fmt::format("the mod `{}` was not found{}", name, searched.empty() ? "" : " under " + core::join(searched, ", ")),
      "put it, with its run.sh, in a `mods` folder beside the recipe or above it; if it is one of spark-vllm-docker's, "
      "run `sparkd registry add eugr`",
      entry.place());
}

Result<FoundMod> find_given_mod(const std::string& reference) {
  if (reference.starts_with('@') && !platform::exists(reference)) return find_by_reference(reference);
  return (platform::exists(reference) ? std::nullopt : find_shipped(reference)).value_or(FoundMod{reference});
}

std::string lasting_mod_reference(const std::string& reference) {
  return platform::exists(reference) ? lasting_path(reference) : reference;
}

Result<> check_mod_exists(const core::Value& entry, const RecipeFile& recipe) {
  if (entry.text.starts_with('@') || TRY(has_fallback(recipe))) return {};
  const Path mod = TRY(find_mod(entry, recipe)).path;
  return at(mod, check_exists(mod));
}

Result<> check_given_mod_exists(const std::string& reference) {
  if (reference.starts_with('@')) return {};
  return at(reference, check_exists(TRY(find_given_mod(reference)).path));
}

Result<std::string> pack_copy(const core::Value& entry, const RecipeFile& recipe) {
  const Path path = recipe.file.parent_path() / entry.text;
  if (recipe.file.empty() || (recipe.registry ? !is_inside(path, recipe.registry->root) : !platform::exists(path))) {
    return bad_input(fmt::format("`{}` is to be copied, but the recipe has no such file", entry.text),
                     "give a path relative to the recipe; one from a registry or a URL cannot copy your own files",
                     entry.place());
  }
  if (platform::is_folder(path)) return at(path, platform::read_tree(path)).and_then(platform::pack);
  const bool executable = ::access(path.c_str(), X_OK) == 0;
  std::string content = TRY(platform::read_file(path, platform::kMaxTreeBytes));
  return platform::pack(
      {{base_name(entry.text),
        {executable ? platform::TreeEntry::Type::kExecutable : platform::TreeEntry::Type::kFile, std::move(content)}}});
}

Result<std::string> pack_mod(const Path& mod) {
  Result<std::string> archive = at(mod, pack_checked(mod));
  if (!archive) archive.error().kind = Error::Kind::kBadInput;
  return archive;
}

}  // namespace sparkd::cli
