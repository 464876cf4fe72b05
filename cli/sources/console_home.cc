#include "cli/sources/console_home.h"

#include "cli/output/terminal.h"
#include "cli/sources/registry_store.h"
#include "cli/sources/remote.h"
#include "core/model/protocol.h"

namespace sparkd::cli {
namespace {

constexpr size_t kMaxCopiedBytes = 64 * platform::kMiB;
constexpr size_t kMaxCopiedFiles = 10000;

size_t bytes_in(const platform::Tree& tree) {
  size_t bytes = 0;
  for (const auto& [path, entry] : tree) bytes += entry.content.size();
  return bytes;
}

// The user's link to a recipe or a mod elsewhere would dangle in the copy, and another of its name might be taken.
Result<platform::Tree> read_with_linked(const Path& folder, int depth = 0) {
  constexpr int kMaxLinks = 4;
  if (depth > kMaxLinks) return fail("its links lead on too far, or in a circle", "", folder);
  platform::Tree tree = TRY(platform::read_tree(folder));
  if (platform::exists(folder / "run.sh")) return tree;  // A mod's own links are for its container.
  platform::Tree linked;
  for (auto& [path, entry] : tree) {
    const auto is_of_mod = [&, name = Path(path)] {
      return std::ranges::any_of(tree, [&](const auto& it) {
        return it.first.ends_with("/run.sh") && name.native().starts_with(Path(it.first).parent_path().native() + "/");
      });
    };
    const Path link = folder / path;
    if (entry.type != platform::TreeEntry::Type::kSymlink || !platform::exists(link) || is_of_mod()) continue;
    if (!platform::is_folder(link)) {
      entry = {platform::TreeEntry::Type::kFile, TRY(platform::read_file(link, kMaxCopiedBytes))};
      continue;
    }
    entry = {platform::TreeEntry::Type::kFolder};
    for (auto& [inner, it] : TRY(read_with_linked(link / "", depth + 1))) linked[Path(path) / inner] = std::move(it);
  }
  tree.merge(linked);
  return tree;
}

// Returns whether the tree was added.
bool add_copy(platform::Tree& home, const Path& place, Result<platform::Tree> tree, const std::string& what) {
  if (tree && (bytes_in(home) + bytes_in(*tree) > kMaxCopiedBytes || home.size() + tree->size() > kMaxCopiedFiles))
    tree = fail("the copies would pass the limit of 64 MiB or 10,000 files");
  if (!tree) {
    warn(fmt::format("the console will lack {}: {}", what, one_line(tree.error())));
    return false;
  }
  home[place].type = platform::TreeEntry::Type::kFolder;
  for (auto& [path, entry] : *tree) home[place / path] = std::move(entry);
  return true;
}

}  // namespace

platform::Tree copy_registries() {
  platform::Tree home;
  const Result<Registries> all = load_registries();
  if (!all) warn("the console will lack your registries: " + one_line(all.error()));
  Registries kept;
  for (Registry registry : all.value_or(Registries())) {
    if (registry.url.empty()) continue;  // It comes with sparkd.
    registry.url = without_credentials(registry.url);
    // One repository may hold several registries.
    const Path place = ".cache/sparkd" / relative_clone(registry.url);
    if (home.contains(place) ||
        add_copy(home, place, platform::read_tree(registry.root), "the registry " + registry.name))
      kept.push_back(registry);
  }
  home[Path(".config/sparkd") / kRegistriesFile].content = list_text(kept);
  return home;
}

platform::Tree console_home() {
  platform::Tree home = copy_registries();
  const auto add = [&](const char* folder, const char* what) {
    return add_copy(home, Path(core::kCopiedFolder) / folder, read_with_linked(Path(folder) / ""), what);
  };
  // Without its mods, a recipe might get others of the same names.
  if (platform::is_folder("recipes") && (!platform::is_folder("mods") || add("mods", "./recipes and ./mods")))
    add("recipes", "./recipes");
  return home;
}

}  // namespace sparkd::cli
