#pragma once

#include "cli/sources/recipes.h"
#include "core/paste/paste.h"

// Gives the readers of pasted text this machine's files and variables. Main thread only.
namespace sparkd::cli {

// Returns nothing unless the file is a Compose file, llama-swap's configuration or a script with `docker run`.
Result<std::optional<core::Pasted>> read_pasted_file(const RecipeFile& file, const std::string& part,
                                                     core::Parts parts);
// Returns the recipe that has been made of a part of `file`.
RecipeFile recipe_of_part(RecipeFile file, const core::PastedRecipe& part, const core::Strings& warnings);

// Returns a `docker run` line as if it were a file.
RecipeFile typed_line(const std::string& line);
// Splits FILE#PART. A path that has a `#` in its name stays whole.
std::pair<std::string, std::string> split_part(const std::string& reference);

// If the recipe's command is a `docker run`, puts first a recipe that takes its container.
Result<> take_docker_command(std::vector<RecipeFile>& chain);

}  // namespace sparkd::cli
