#pragma once

#include <string>
#include <vector>

#include "cli/output/json.h"

// Lists the recipes of the registries and of ./recipes. May fetch a registry; main thread only.
namespace sparkd::cli {

// The row comes from the text alone, so that a listing fetches nothing and a broken recipe is still listed.
RecipeRow row_of(const std::string& reference, const std::string& text);

Result<std::vector<RecipeRow>> all_recipes(bool hidden_too);

}  // namespace sparkd::cli
