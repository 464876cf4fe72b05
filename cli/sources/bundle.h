#pragma once

#include <string>
#include <vector>

#include "cli/sources/model_recipe.h"
#include "core/plan/resolve.h"
#include "sparkd/v1/client.pb.h"

// Loads a recipe, its includes and its mods into the bundle that the controller gets. Reads files, and may fetch
// registries; main thread only.
namespace sparkd::cli {

// What to make a bundle of.
struct BundleSpec {
  std::string recipe;               // If it is empty, `options` must hold a script.
  std::optional<std::string> name;  // The default is the recipe's name, or the model's.
  v1::RunOptions options;
  core::Strings mods;                 // Applied after the recipe's own.
  std::optional<ModelOptions> model;  // Set where `recipe` may also name a model.
  std::optional<uint32_t> node_count;
  std::vector<RecipeFile> chain;  // What `recipe` stands for, if that has been read already.
};

// Whether the mods, and the files that hooks copy, are packed for upload or only looked for.
enum class ModFiles : unsigned char { kPack, kCheck };

struct LoadedBundle {
  v1::RunRequest request;
  RecipeFile recipe;                         // Empty for a bare command.
  core::Resolved resolved;                   // As on an ideal Spark.
  std::map<std::string, std::string> blobs;  // By digest. Only with ModFiles::kPack.
  core::Strings untrusted;                   // The sources that the user has not vouched for.
  core::Strings warnings;                    // The warnings besides those in `resolved`.
  std::vector<Error> missing_mods;           // Only with ModFiles::kCheck.
};

Result<LoadedBundle> load_bundle(const BundleSpec& spec, ModFiles files);

// Resolves the bundle again after a change. With `node_count`, it gets the tensor parallelism that takes so many nodes.
Result<> resolve_again(LoadedBundle& loaded, std::optional<uint32_t> node_count = {});

Result<v1::PlanReply> plan_for_ideal_sparks(const LoadedBundle& loaded);

}  // namespace sparkd::cli
