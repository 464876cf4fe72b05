#include "cli/export/cluster_text.h"
#include "cli/export/pinned_recipe.h"
#include "cli/input/user_files.h"
#include "cli/verbs/verbs.h"
#include "core/cluster_file/cluster_file.h"

namespace sparkd::cli {
namespace {

struct ExportOptions : DeploymentOptions {
  ExportOptions() { parameter_of(&name).count = Parameter::Count::kOptional; }

  Flag all = flag("--all", "Write every deployment and alias, as a file for `sparkd apply`");
  Number revision = number("REVISION", "", kRevisions, "Another than the one that serves");
  Text output = text("--output", "FILE", "In place of standard output");
};

Result<v1::History::Entry> chosen_entry(const v1::History& history, std::optional<uint32_t> number) {
  const auto& all = history.revisions();
  auto found =
      std::ranges::find_if(all, [&](const auto& it) { return number ? it.number() == *number : it.serving(); });
  if (found == all.end() && !number) found = std::ranges::find_if(all, &v1::History::Entry::current);
  if (found == all.end()) return bad_input("there is no such revision", "`sparkd history NAME` lists them");
  return *found;
}

Result<> export_cluster(const Client& client, const ExportOptions& options) {
  std::vector<ExportedDeployment> deployments;
  core::Strings warnings;
  const v1::ClusterStatus status = TRY(client.status());
  for (const v1::WorkloadStatus& it : status.workloads()) {
    if (!it.serving().replica_of().empty() || it.phase() == v1::Phase::REMOVING) continue;
    const v1::History history = TRY(client.history(it.name()));
    const v1::History::Entry entry = TRY(at(it.name(), chosen_entry(history, std::nullopt)));
    Result<PinnedRecipe> recipe = pinned_recipe(
        entry, history.replicas(), [&](const std::string& digest) { return client.get_blob(digest); }, false);
    if (!recipe) return fail(recipe.error().cause, fmt::format("export {} by itself", it.name()), it.name());
    const auto& nodes = entry.launch().pinned_nodes();
    deployments.push_back({it.name(), recipe->text, {nodes.begin(), nodes.end()}});
    for (const std::string& warning : recipe->warnings) warnings.push_back(it.name() + ": " + warning);
  }
  const v1::GatewayStatus gateway = TRY(client.gateway());
  const std::string text = cluster_text(deployments, {gateway.aliases().begin(), gateway.aliases().end()});
  if (const auto sound = core::parse_cluster_file(text, "the cluster file"); !sound)
    return fail(one_line(sound.error()), "export each deployment by itself");
  if (!options.output.empty()) TRY(write_output(options.output, text));
  std::ranges::for_each(warnings, warn);
  if (options.json) print_json_cluster_file(text, warnings);
  if (!options.json && options.output.empty()) print_bytes(text);
  return {};
}

Result<> export_recipe(const ExportOptions& options) {
  if (options.all == !options.name.empty())
    return bad_input(options.all ? "--all takes no name" : "no deployment is named", "give a NAME, or --all");
  const Client client = TRY(find_controller());
  if (options.all) return export_cluster(client, options);
  const v1::History all = TRY(client.history(options.name));
  const v1::History::Entry entry = TRY(chosen_entry(all, options.revision));
  const Path file = options.output;
  const PinnedRecipe recipe = TRY(pinned_recipe(
      entry, all.replicas(), [&](const std::string& digest) { return client.get_blob(digest); }, !file.empty()));
  for (const auto& [name, tree] : recipe.mods_beside) {
    const Path folder = file.parent_path() / "mods" / name;
    if (platform::read_tree(folder) == tree) continue;
    if (platform::exists(folder))
      return bad_input("another mod of this name is in the way", "export into another folder", folder);
    TRY(platform::write_tree(tree, folder));
  }
  if (!file.empty()) TRY(write_output(file, recipe.text));
  for (const std::string& warning : recipe.warnings) warn(warning);
  if (options.json) {
    print_json_export(entry.number(), recipe.text, recipe.warnings);
  } else if (file.empty()) {
    print_bytes(recipe.text);
  }
  return {};
}

}  // namespace

Verb export_verb() {
  return {
      "export", "Write a deployment as one pinned recipe, or all of them as a cluster file", export_recipe,
      "Mods and tuned files are inside it; secrets are not. A mod too large for that is written to mods/ beside FILE."};
}

}  // namespace sparkd::cli
