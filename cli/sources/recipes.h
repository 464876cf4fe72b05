#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/sources/registry.h"
#include "sparkd/v1/model.pb.h"

// Finds and reads the recipe that a command line names. May download it; main thread only.
namespace sparkd::cli {

// A recipe's text, and where it came from.
struct RecipeFile {
  v1::Document document;
  Path file;  // Empty for a recipe from a URL.
  std::optional<Registry> registry;
  v1::Origin origin;
  std::vector<std::string> warnings;  // Of turning something else into this recipe.
  bool written = false;               // By sparkd, or by the user on the command line.
  std::string needs_consent;          // What a written recipe would run that the user has not vouched for.
  std::string name;                   // The deployment's usual name, if that is not the file's stem.
  std::vector<std::string> secrets;   // The values in the text that are not to be shown.

  bool trusted() const { return written || (registry ? registry->trusted : !file.empty()); }
};

// `reference` is a URL, @REGISTRY/NAME, a path with or without its ending, or a name in ./recipes or in a registry. The
// result is that recipe, then the one that it includes, and so on. A `docker run` line, or a file or FILE#PART
// that pasted.h reads, gives the recipe that is made of it.
Result<std::vector<RecipeFile>> load_recipe(const std::string& reference);
Result<std::vector<RecipeFile>> with_includes(RecipeFile recipe);
// Returns nothing if `reference` names a recipe, even a broken one. Otherwise returns the text to append to an error,
// which is "; did you mean `NAME`?" or empty.
std::optional<std::string> unknown_recipe_hint(const std::string& reference);

// Returns the path from the root, or "" for a stream such as /dev/stdin, which cannot be read again.
std::string lasting_path(const Path& path);

// Returns @REGISTRY/FOLDER/NAME, without the file's ending.
std::string reference_to(const Registry& registry, const Path& relative);

}  // namespace sparkd::cli
