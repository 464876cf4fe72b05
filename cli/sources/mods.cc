#include "cli/sources/mods.h"

#include <algorithm>

#include "core/text.h"
#include "platform/archive.h"

namespace sparkd::cli {
namespace {

using platform::Tree;

Path normal(const Path& path) {
  std::error_code ignored;
  const Path whole = std::filesystem::absolute(path, ignored).lexically_normal();
  return whole.has_filename() ? whole : whole.parent_path();
}

// The recipe's folder, the root of the repository that holds it, and the current folder.
std::vector<Path> search_roots(const Path& recipe_file) {
  const Path home = normal(recipe_file).parent_path();
  std::vector<Path> roots{home, home.parent_path()};
  for (Path folder = home; folder != folder.root_path(); folder = folder.parent_path()) {
    if (folder.filename() == "recipes") roots.push_back(folder.parent_path());
    if (!platform::exists(folder / ".git")) continue;
    roots.push_back(folder);
    break;
  }
  roots.push_back(normal("."));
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

Result<std::string> pack_checked(const Path& mod) {
  if (!platform::exists(mod))
    return bad_input("there is no such mod", "give the path of a folder or a zip that holds run.sh");
  const Tree tree =
      platform::is_folder(mod)
          ? TRY(platform::read_tree(mod))
          : without_wrapper(TRY(platform::unpack(TRY(platform::read_file(mod, platform::kTreeByteLimit)))));
  const auto script = tree.find("run.sh");
  if (script == tree.end() || script->second.type == platform::TreeEntry::Type::kFolder) {
    return bad_input("the mod has no run.sh", "put the script that applies it at the top of its folder or zip");
  }
  const std::string& text = script->second.content;
  if (text.starts_with("\xef\xbb\xbf") || text.starts_with("\xff\xfe") ||
      text.substr(0, text.find('\n')).ends_with('\r')) {
    return bad_input("run.sh has Windows line endings or a byte order mark, which bash cannot run",
                     "convert it with `dos2unix run.sh`");
  }
  return platform::pack(tree);
}

}  // namespace

std::string mod_name(const std::string& reference) {
  const Path name = normal(reference).filename();
  return core::lower(name.extension().native()) == ".zip" ? name.stem() : name;
}

Result<Path> find_mod(const std::string& entry, const Path& recipe_file) {
  const std::string bare = entry.starts_with("mods/") ? entry.substr(entry.find('/') + 1) : entry;
  core::Strings searched;
  for (const Path& root : search_roots(recipe_file)) {
    if (std::ranges::count(searched, root.native()) > 0) continue;
    std::vector<Path> places{root / entry, root / "mods" / bare};
    if (searched.empty()) places.push_back(root / bare);
    searched.push_back(root);
    for (const Path& place : places) {
      if (!bare.empty() && platform::exists(place)) return place;
      if (platform::exists(place.native() + ".zip")) return place.native() + ".zip";
    }
  }
  return bad_input(fmt::format("the mod `{}` was not found under {}", entry, core::join(searched, ", ")),
                   "put it in a `mods` folder beside the recipe or above it, or take it out of `mods`", recipe_file);
}

Result<std::string> pack_mod(const Path& mod) {
  Result<std::string> archive = at(mod, pack_checked(mod));
  if (!archive) archive.error().kind = Error::Kind::kBadInput;
  return archive;
}

}  // namespace sparkd::cli
