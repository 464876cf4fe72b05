// `history`, and the two verbs that use a stored revision: `rollback` and `export`.
#include "cli/connection/find.h"
#include "cli/export/pinned_recipe.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/replicas.h"
#include "cli/user_files.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

constexpr uint32_t kHighestRevision = 1'000'000'000;

std::string heading(const v1::History::Entry& entry) {
  const v1::Outcome& outcome = entry.outcome();
  core::Strings facts;
  if (entry.serving() || entry.current()) facts.emplace_back(entry.serving() ? "serving" : "current");
  if (outcome.ready_unix_ms() > 0) facts.push_back("started in " + duration_text(outcome.start_seconds()));
  if (!outcome.failure().empty()) facts.push_back("failed: " + outcome.failure());
  return fmt::format("revision {}  {}  {}", entry.number(), local_time(entry.created_unix_ms()),
                     facts.empty() ? "never ready" : core::join(facts, ", "));
}

Result<> history(const Arguments& arguments) {
  const v1::History history = TRY(TRY(find_controller()).history(arguments.text("NAME")));
  if (arguments.json()) {
    print_json(history);
    return {};
  }
  for (const v1::History::Entry& entry : history.revisions()) {
    print(heading(entry));
    const v1::Launch& launch = entry.launch();
    if (&entry == &history.revisions(0))
      print(fmt::format("    {} on {}{}", launch.model(), core::count_of(launch.node_count(), "node"),
                        launch.sandbox().image().empty() ? "" : ", in " + launch.sandbox().image()));
    for (const std::string& change : entry.changes()) print("    " + core::replace_all(change, "\n", "\n      "));
  }
  return {};
}

Result<> rollback(const Arguments& arguments) {
  const uint32_t revision = TRY(arguments.number("REVISION", 1, kHighestRevision)).value_or(0);
  const Client client = TRY(find_controller(LocalCluster::kResume));
  core::Strings names = with_replicas(TRY(client.status()), arguments.text("NAME"));
  if (revision > 0 && names.size() > 1) {
    warn(fmt::format("each replica numbers its own revisions, so this leaves {} as it is",
                     core::join({names.begin() + 1, names.end()}, ", ")));
    names.resize(1);
  }
  const auto ask = [&](const std::string& name) { return client.rollback(name, revision); };
  print_outcomes(TRY(start_each(client, names, arguments.has("--detach"), ask)), arguments.json());
  return {};
}

Result<v1::History::Entry> chosen_entry(const v1::History& history, const Arguments& arguments) {
  const std::optional<uint32_t> number = TRY(arguments.number("REVISION", 1, kHighestRevision));
  const auto& all = history.revisions();
  auto found =
      std::ranges::find_if(all, [&](const auto& it) { return number ? it.number() == *number : it.serving(); });
  if (found == all.end() && !number) found = std::ranges::find_if(all, &v1::History::Entry::current);
  if (found == all.end()) return bad_input("there is no such revision", "`sparkd history NAME` lists them");
  return *found;
}

Result<> export_recipe(const Arguments& arguments) {
  const Client client = TRY(find_controller());
  const v1::History all = TRY(client.history(arguments.text("NAME")));
  const v1::History::Entry entry = TRY(chosen_entry(all, arguments));
  const Path file = arguments.text("--output");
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
  if (arguments.json()) {
    print_json_export(entry.number(), recipe.text, recipe.warnings);
  } else if (file.empty()) {
    print_bytes(recipe.text);
  }
  return {};
}

}  // namespace

Verb history_verb() {
  return {"history", "Show a deployment's revisions, and what each changed", {deployment_name(), json_flag()}, history};
}

Verb rollback_verb() {
  return {"rollback",
          "Return a deployment to an earlier revision",
          {deployment_name(),
           {"REVISION", "", "Its number in `sparkd history` (default: the other one that served last)"},
           detach_flag(),
           json_flag()},
          rollback,
          "It runs with the image, the model commit and the mods that it had."};
}

Verb export_verb() {
  return {
      "export",
      "Write what a deployment runs as one pinned recipe",
      {deployment_name(),
       {"REVISION", "", "Another than the one that serves", {}, "--revision"},
       {"--output", "FILE", "In place of standard output", {}, "-o"},
       json_flag()},
      export_recipe,
      "Mods and tuned files are inside it; secrets are not. A mod too large for that is written to mods/ beside FILE."};
}

}  // namespace sparkd::cli
