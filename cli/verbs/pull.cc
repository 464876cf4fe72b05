#include "cli/progress/transfers.h"
#include "cli/sources/recipe_options.h"
#include "cli/sources/trust.h"
#include "cli/verbs/verbs.h"
#include "core/assets/asset.h"

namespace sparkd::cli {
namespace {

struct PullOptions : RecipeOptions {
  PullOptions() {
    parameter_of(&recipe).help = "A recipe as for `run`; or a model, as ORG/NAME[:QUANTIZATION] or /PATH";
  }

  Flag pull = pull_flag();
  OptionalText revision = option("--revision", "REVISION", "Of a model: a commit, a branch or a tag");
  List included = repeatable("--include", "PATTERN", "Of a model: only these files; repeatable");
  List excluded = repeatable("--exclude", "PATTERN", "Of a model: not these files; repeatable");
  const std::optional<uint64_t>& limit =
      parsed("--limit", "RATE", core::parse_rate, "At most this much a second into each node, such as 50MB");
  Flag json = json_flag();
};

// Returns nothing if the name is a recipe's.
std::optional<v1::Asset> asset_named(std::string name) {
  const bool is_file = platform::exists(name) && !platform::is_folder(name) && !name.ends_with(".gguf");
  if (is_file || name.ends_with(".yaml") || name.ends_with(".yml")) return std::nullopt;
  v1::Asset asset;
  while (name.size() > 1 && name.ends_with('/')) name.pop_back();
  if (name.starts_with('/')) {
    asset.set_folder(name);
  } else if (const auto model = core::parse_repository(name); model && core::contains(name, "/")) {
    *asset.mutable_model() = *model;
  } else {
    return std::nullopt;
  }
  return asset;
}

Result<> choose(const PullOptions& options, v1::PullRequest& request) {
  if (options.recipe.empty())
    return bad_input("nothing is named", "write `sparkd pull RECIPE` or `sparkd pull ORG/NAME`");
  std::optional<v1::Asset> asset = asset_named(options.recipe);
  const bool about_model = options.revision || !options.included.empty() || !options.excluded.empty();
  // A shipped recipe's name may look like a model's.
  const Result<LoadedBundle> loaded = bundle_spec(options, options.recipe).and_then([](const BundleSpec& spec) {
    return load_bundle(spec, ModFiles::kCheck);
  });
  if (loaded || !asset) {
    *request.mutable_run() = TRY(loaded).request;
    if (about_model)
      return bad_input("--revision, --include and --exclude are for a model", "for a recipe, pass -o model_revision=");
    return confirm_untrusted(*loaded, options.trust);
  }
  if (options.node_count)
    return bad_input("a model goes to all nodes, or to those that you name", "write --nodes NAME,NAME");
  if (asset->has_model()) {
    v1::Model& model = *asset->mutable_model();
    if (options.revision != "main") model.set_revision(options.revision.value_or(""));
    for (const std::string& pattern : options.included) model.add_allow_patterns(pattern);
    for (const std::string& pattern : options.excluded) model.add_ignore_patterns(pattern);
    model.set_consolidated(true);
  }
  *request.mutable_asset() = *asset;
  request.mutable_nodes()->Assign(options.nodes.begin(), options.nodes.end());
  return {};
}

Result<> pull(const PullOptions& options) {
  v1::PullRequest request;
  request.set_refresh(options.pull);
  request.set_offline(options.offline);
  request.set_bytes_per_second(options.limit.value_or(0));
  TRY(choose(options, request));
  const v1::ClusterProgress progress = TRY(follow_pull(TRY(find_controller(LocalCluster::kCreate)), request));
  core::Strings nodes;
  for (const v1::NodeProgress& node : progress.nodes()) {
    if (node.done()) nodes.push_back(node.node());
  }
  if (options.json) print_json(progress);
  TRY(check_nodes(progress));
  std::ranges::sort(nodes);
  if (!options.json) print(fmt::format("{} is ready on {}.", options.recipe, core::join(nodes, ", ")));
  return {};
}

}  // namespace

Verb pull_verb() {
  return {"pull", "Get a recipe's image and models, or one model, onto the nodes", pull,
          "A recipe goes to the nodes that would run it, and a model to all, or to each --node.\n"
          "`run` does this by itself. Ctrl-C stops it, and the next pull goes on from there."};
}

}  // namespace sparkd::cli
