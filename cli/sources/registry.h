#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/files.h"

// Reads the layout of a registry's checkout. Any thread.
namespace sparkd::cli {

// A folder of recipes, and one of mods, in a git repository.
struct Registry {
  std::string name;
  std::string url;
  std::string description;
  std::string recipes = "recipes";  // These three are relative to the root.
  std::string mods = "mods";
  std::string tuning;
  bool visible = true;  // Otherwise its recipes are found only as @NAME/RECIPE.
  bool trusted = false;
  Path root;  // The root of its clone.
};

// Returns the registries that a checkout declares in .sparkrun/registry.yaml. A checkout without that file is one
// registry, laid out like spark-vllm-docker, and is given `name`.
Result<std::vector<Registry>> read_layout(const Path& checkout, const std::string& name);

// Looks up one of the public registries that sparkrun comes with, which can be added by name alone.
std::optional<Registry> well_known_registry(const std::string& name);

// Returns the registry of the recipes and mods that ship with sparkd, if they are found beside the program.
std::optional<Registry> bundled_registry();

// Lists a folder's recipes, sorted and relative to the folder.
std::vector<Path> recipe_files(const Path& folder);

// Whether `path` leads, through whatever links, to something inside `folder`.
bool is_inside(const Path& path, const Path& folder);

}  // namespace sparkd::cli
