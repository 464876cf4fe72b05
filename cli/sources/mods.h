#pragma once

#include <string>

#include "cli/sources/recipes.h"
#include "core/recipe/value.h"

// Finds mods and packs them for upload. Reads files, and may fetch a registry; main thread only.
namespace sparkd::cli {

struct FoundMod {
  Path path;
  std::optional<Registry> registry;
};

// The registry of spark-vllm-docker, whose mods and build script other recipes use as if they were their own.
inline constexpr const char* kScriptsRegistry = "eugr";

// Returns the folders that may be the root of the recipe's repository, nearest first.
std::vector<Path> repository_roots(const RecipeFile& recipe);

std::string base_name(const std::string& path);
// Returns the base name without `.zip`.
std::string mod_name(const std::string& reference);

// Finds an entry of a recipe's `mods` where spark-vllm-docker and sparkrun look for it. A recipe from a registry or a
// URL reaches none of the user's own files.
Result<FoundMod> find_mod(const core::Value& entry, const RecipeFile& recipe);

// Finds a mod that --apply-mod names: a path, or @REGISTRY/NAME.
Result<FoundMod> find_given_mod(const std::string& reference);

// Returns what names that mod from any folder.
std::string lasting_mod_reference(const std::string& reference);

// Both functions check that a mod exists, as far as can be told without fetching a registry or opening a zip.
Result<> check_mod_exists(const core::Value& entry, const RecipeFile& recipe);
Result<> check_given_mod_exists(const std::string& reference);

// Packs a folder or a zip as an archive whose bytes depend on its content alone.
Result<std::string> pack_mod(const Path& mod);

// Packs the file or folder that a hook copies. Its path is relative to the recipe.
Result<std::string> pack_copy(const core::Value& entry, const RecipeFile& recipe);

}  // namespace sparkd::cli
