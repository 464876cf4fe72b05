#include "cli/connection/find.h"
#include "cli/consent.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/sources/run_options.h"
#include "cli/sources/run_request.h"
#include "cli/verbs/verbs.h"
#include "cli/work.h"
#include "core/assets/asset.h"

namespace sparkd::cli {
namespace {

// Nothing where the name is a recipe's.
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

Result<> choose(const Arguments& arguments, v1::PullRequest& request) {
  if (arguments.text("RECIPE").empty())
    return bad_input("nothing is named", "write `sparkd pull RECIPE` or `sparkd pull ORG/NAME`");
  std::optional<v1::Asset> asset = asset_named(arguments.text("RECIPE"));
  const bool about_model = arguments.has("--revision") || arguments.has("--include") || arguments.has("--exclude");
  // A shipped recipe's name may look like a model's.
  if (const Result<Gathered> gathered = gather(arguments, false); gathered || !asset) {
    *request.mutable_run() = TRY(gathered).request;
    if (about_model)
      return bad_input("--revision, --include and --exclude are for a model", "for a recipe, pass -o model_revision=");
    return get_consent(*gathered, arguments.has("--trust"));
  }
  if (asset->has_model()) {
    v1::Model& model = *asset->mutable_model();
    if (arguments.text("--revision") != "main") model.set_revision(arguments.text("--revision"));
    for (const std::string& pattern : arguments.all("--include")) model.add_allow_patterns(pattern);
    for (const std::string& pattern : arguments.all("--exclude")) model.add_ignore_patterns(pattern);
    model.set_consolidated(true);
  }
  *request.mutable_asset() = *asset;
  add_named_nodes(arguments, *request.mutable_nodes());
  return {};
}

Result<> pull(const Arguments& arguments) {
  v1::PullRequest request;
  request.set_refresh(arguments.has("--pull"));
  request.set_offline(arguments.has("--offline"));
  request.set_bytes_per_second(TRY(at("--limit", core::parse_rate(arguments.text("--limit", "none")))));
  TRY(choose(arguments, request));
  const v1::Work work = TRY(see_pull_through(TRY(find_controller(LocalCluster::kCreate)), request));
  core::Strings nodes;
  for (const v1::NodeWork& node : work.nodes()) {
    if (node.done()) nodes.push_back(node.node());
  }
  if (arguments.json()) print_json(work);
  TRY(check_nodes(work));
  std::ranges::sort(nodes);
  if (!arguments.json()) print(fmt::format("{} is ready on {}.", arguments.text("RECIPE"), core::join(nodes, ", ")));
  return {};
}

}  // namespace

Verb pull_verb() {
  std::vector<Parameter> parameters = recipe_parameters();
  parameters.front().help = "A recipe as for `run`; or a model, as ORG/NAME[:QUANTIZATION] or /PATH";
  parameters.insert(parameters.end(), {pull_flag(),
                                       {"--revision", "REVISION", "Of a model: a commit, a branch or a tag"},
                                       {"--include", "PATTERN", "Of a model: only these files; repeatable"},
                                       {"--exclude", "PATTERN", "Of a model: not these files; repeatable"},
                                       {"--limit", "RATE", "At most this much a second into each node, such as 50MB"},
                                       json_flag()});
  return {"pull", "Get a recipe's image and models, or one model, onto the nodes", parameters, pull,
          "A recipe goes to the nodes that would run it, and a model to all, or to each --node.\n"
          "`run` does this by itself. Ctrl-C stops it, and the next pull goes on from there."};
}

}  // namespace sparkd::cli
