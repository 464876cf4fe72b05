#include "cli/sources/registry.h"

#include <algorithm>
#include <map>

#include "core/model/names.h"
#include "core/recipe/reader.h"
#include "core/recipe/yaml.h"
#include "platform/process.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

constexpr const char* kManifest = ".sparkrun/registry.yaml";

Result<std::string> read_folder(core::Reader& entry, const char* key, const char* other_key,
                                const std::string& otherwise) {
  const std::optional<std::string> other = TRY(entry.text(other_key));
  std::string folder = TRY(entry.text(key)).value_or(other.value_or(otherwise));
  if (folder.starts_with('/') || core::has(core::split(folder, '/'), "..")) {
    return bad_input(fmt::format("the folder `{}` lies outside the repository", folder),
                     "ask the registry's owner to mend it", entry.place(key));
  }
  return folder;
}

Result<Registry> read_entry(core::Reader& entry) {
  Registry registry{TRY(entry.text("name")).value_or("")};
  TRY(at(entry.place("name"), core::check_name(registry.name, "registry")));
  registry.description = TRY(entry.text("description")).value_or("");
  registry.recipes = TRY(read_folder(entry, "recipes", "subpath", "recipes"));
  registry.mods = TRY(read_folder(entry, "mods", "mods_subpath", "mods"));
  registry.tuning = TRY(read_folder(entry, "tuning", "tuning_subpath", ""));
  registry.visible = TRY(entry.flag("visible")).value_or(true);
  return registry;
}

}  // namespace

Result<std::vector<Registry>> read_layout(const Path& checkout, const std::string& name) {
  if (!is_inside(checkout / kManifest, checkout)) {
    Registry registry{name};
    if (!platform::is_folder(checkout / registry.recipes)) registry.recipes = ".";
    if (recipe_files(checkout / registry.recipes).empty()) {
      return bad_input("the repository holds no recipes",
                       fmt::format("a registry has YAML files in `recipes`, or a {}", kManifest));
    }
    return std::vector{registry};
  }
  const core::Value root =
      TRY(core::parse_yaml(TRY(platform::read_file(checkout / kManifest, core::kMaxYamlBytes)), kManifest));
  core::Strings ignored;
  core::Reader top(root, ignored);
  std::vector<Registry> registries;
  for (const core::Value* written : top.items("registries")) {
    core::Reader entry = TRY(top.open(*written));
    if (TRY(entry.flag("enabled")).value_or(true)) registries.push_back(TRY(read_entry(entry)));
  }
  if (registries.empty())
    return bad_input("it lists no enabled registry", "ask the repository's owner to mend it", kManifest);
  return registries;
}

std::optional<Registry> well_known_registry(const std::string& name) {
  const std::map<std::string, std::string> repositories{
      {"official", "spark-arena/recipe-registry"},
      {"experimental", "spark-arena/recipe-registry"},
      {"community", "spark-arena/community-recipe-registry"},
      {"eugr", "spark-arena/eugr-recipes"},
      {"sparkrun-transitional", "dbotwinick/sparkrun-recipe-registry"},
      {"sparkrun-testing", "dbotwinick/sparkrun-recipe-registry"},
      {"atlas", "Atlas-Inf/sparkrun-recipes"}};
  const auto found = repositories.find(name);
  if (found == repositories.end()) return std::nullopt;
  return Registry{name, fmt::format("https://github.com/{}.git", found->second)};
}

std::optional<Registry> bundled_registry() {
  const Path root = platform::shipped_folder();
  if (!platform::is_folder(root / "recipes") || !platform::is_folder(root / "mods")) return std::nullopt;
  return Registry{.name = "sparkd", .description = "The recipes that ship with sparkd", .trusted = true, .root = root};
}

std::vector<Path> recipe_files(const Path& folder) {
  std::vector<Path> files;
  std::error_code code;
  for (std::filesystem::recursive_directory_iterator it(folder, code), end; !code && it != end; it.increment(code)) {
    const Path& path = it->path();
    if (path.filename().native().starts_with('.') || path.filename() == "mods") {
      it.disable_recursion_pending();
    } else if ((path.extension() == ".yaml" || path.extension() == ".yml") && !platform::is_folder(path)) {
      files.push_back(path.lexically_relative(folder));
    }
  }
  std::ranges::sort(files);
  return files;
}

bool is_inside(const Path& path, const Path& folder) {
  std::error_code missing;
  const Path real = std::filesystem::canonical(path, missing);
  if (missing) return false;
  const Path relative = real.lexically_relative(std::filesystem::canonical(folder, missing));
  return !missing && !relative.empty() && *relative.begin() != "..";
}

}  // namespace sparkd::cli
