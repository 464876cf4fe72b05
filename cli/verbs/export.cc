#include "cli/export/pinned_recipe.h"
#include "cli/input/user_files.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

struct ExportOptions : DeploymentOptions {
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

Result<> export_recipe(const ExportOptions& options) {
  const Client client = TRY(find_controller());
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
      "export", "Write what a deployment runs as one pinned recipe", export_recipe,
      "Mods and tuned files are inside it; secrets are not. A mod too large for that is written to mods/ beside FILE."};
}

}  // namespace sparkd::cli
