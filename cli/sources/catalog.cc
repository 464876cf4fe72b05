#include "cli/sources/catalog.h"

#include "cli/sources/recipes.h"
#include "cli/sources/registry_store.h"
#include "core/recipe/include.h"
#include "core/recipe/yaml.h"

namespace sparkd::cli {
namespace {

// If the recipe leaves its model to an included recipe, that one is looked for in the same folder.
RecipeRow describe_file(const std::string& reference, const Path& file, int depth = 0) {
  const std::string text = platform::read_file(file, core::kMaxYamlBytes).value_or("");
  RecipeRow row = row_of(reference, text);
  if (!row.model.empty() || depth == core::kMaxIncludeDepth) return row;
  const core::Value root = core::parse_yaml(text, reference).value_or(core::Value());
  const core::Value* include = root.find("include");
  if (include == nullptr || include->text.empty()) return row;
  for (const char* ending : {".yaml", ".yml", ""}) {
    const Path base = file.parent_path() / (include->text + ending);
    if (!platform::exists(base) || !is_inside(base, file.parent_path())) continue;
    row.model = describe_file(reference, base, depth + 1).model;
    break;
  }
  return row;
}

}  // namespace

RecipeRow row_of(const std::string& reference, const std::string& text) {
  const core::Value root = core::parse_yaml(text, reference).value_or(core::Value());
  const auto text_of = [](const core::Value* map, const char* key) {
    const core::Value* value = map != nullptr ? map->find(key) : nullptr;
    return value != nullptr && value->truthy() ? core::join(core::words_of(value->text), " ") : "";
  };
  const std::string description = text_of(&root, "description");
  return {reference, text_of(&root, "model"), text_of(&root, "runtime"),
          description.empty() ? text_of(root.find("metadata"), "description") : description};
}

Result<std::vector<RecipeRow>> all_recipes(bool hidden_too) {
  std::vector<RecipeRow> rows;
  bool here_is_listed = false;
  for (const Registry& registry : TRY(load_registries())) {
    const Path folder = registry.root / registry.recipes;
    if (!registry.url.empty()) TRY(open_registry(registry.name));
    here_is_listed = here_is_listed || is_inside("recipes", folder);
    for (const Path& file : registry.visible || hidden_too ? recipe_files(folder) : std::vector<Path>()) {
      if (is_inside(folder / file, registry.root))
        rows.push_back(describe_file(reference_to(registry, file), folder / file));
    }
  }
  for (const Path& file : here_is_listed ? std::vector<Path>() : recipe_files("recipes"))
    rows.push_back(describe_file("recipes" / file, "recipes" / file));
  return rows;
}

}  // namespace sparkd::cli
