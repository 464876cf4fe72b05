#pragma once

#include <string>

#include "platform/files.h"

namespace sparkd::cli {

// The base name, without `.zip`.
std::string mod_name(const std::string& reference);

// Finds an entry of a recipe's `mods` where spark-vllm-docker and sparkrun look for it.
Result<Path> find_mod(const std::string& entry, const Path& recipe_file);

// A folder or a zip, as an archive whose bytes depend on its content alone.
Result<std::string> pack_mod(const Path& mod);

}  // namespace sparkd::cli
