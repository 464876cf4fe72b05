#include "cli/output/json.h"
#include "cli/output/plan_text.h"
#include "cli/output/terminal.h"
#include "cli/sources/recipes.h"
#include "cli/sources/registries.h"
#include "cli/sources/run_request.h"
#include "cli/verbs/verbs.h"
#include "core/recipe/encoding.h"
#include "core/recipe/include.h"
#include "core/recipe/yaml.h"
#include "platform/state_folders.h"

namespace sparkd::cli {
namespace {

// From the text alone, so that a listing fetches nothing and a broken recipe is still listed.
RecipeRow row_of(const std::string& reference, const std::string& text) {
  const core::Value root = core::parse_yaml(text, reference).value_or(core::Value());
  const auto text_of = [](const core::Value* map, const char* key) {
    const core::Value* value = map != nullptr ? map->find(key) : nullptr;
    return value != nullptr && value->truthy() ? core::join(core::words_of(value->text), " ") : "";
  };
  const std::string description = text_of(&root, "description");
  return {reference, text_of(&root, "model"), text_of(&root, "runtime"),
          description.empty() ? text_of(root.find("metadata"), "description") : description};
}

// A model that it leaves to an included recipe is looked for in the same folder.
RecipeRow describe_file(const std::string& reference, const Path& file, int depth = 0) {
  const std::string text = platform::read_file(file, core::kLargestYaml).value_or("");
  RecipeRow row = row_of(reference, text);
  if (!row.model.empty() || depth == core::kDeepestInclude) return row;
  const core::Value root = core::parse_yaml(text, reference).value_or(core::Value());
  const core::Value* include = root.find("include");
  if (include == nullptr || include->text.empty()) return row;
  for (const char* ending : {".yaml", ".yml", ""}) {
    const Path base = file.parent_path() / (include->text + ending);
    if (!platform::exists(base) || !stays_within(base, file.parent_path())) continue;
    row.model = describe_file(reference, base, depth + 1).model;
    break;
  }
  return row;
}

Result<std::vector<RecipeRow>> all_recipes(bool hidden_too) {
  std::vector<RecipeRow> rows;
  bool here_is_listed = false;
  for (const Registry& registry : TRY(load_registries())) {
    const Path folder = registry.root / registry.recipes;
    if (!registry.url.empty()) TRY(open_registry(registry.name));
    here_is_listed = here_is_listed || stays_within("recipes", folder);
    for (const Path& file : registry.visible || hidden_too ? recipe_files(folder) : std::vector<Path>()) {
      if (stays_within(folder / file, registry.root))
        rows.push_back(describe_file(reference_to(registry, file), folder / file));
    }
  }
  for (const Path& file : here_is_listed ? std::vector<Path>() : recipe_files("recipes"))
    rows.push_back(describe_file("recipes" / file, "recipes" / file));
  return rows;
}

Result<> search(const Arguments& arguments) {
  constexpr size_t kShownOfADescription = 70;
  std::vector<RecipeRow> rows = TRY(all_recipes(arguments.has("--all")));
  for (const std::string& word : arguments.all("WORD")) {
    std::erase_if(rows, [&](const RecipeRow& it) {
      return !core::contains(core::lower(core::join({it.name, it.model, it.runtime, it.description}, "\n")),
                             core::lower(word));
    });
  }
  if (arguments.json()) {
    print_json(rows);
    return {};
  }
  std::vector<core::Strings> lines{{"RECIPE", "MODEL", "DESCRIPTION"}};
  for (const RecipeRow& row : rows)
    lines.push_back({row.name, row.model, fmt::format("{:.{}}", row.description, kShownOfADescription)});
  print(rows.empty() ? "No recipe was found. `sparkd registry add official` adds sparkrun's." : table(lines));
  return {};
}

Result<> show_recipe(const Arguments& arguments) {
  const std::vector<Located> chain = TRY(load_recipe(arguments.text("RECIPE")));
  std::vector<v1::Document> documents;
  for (const Located& recipe : chain) {
    documents.push_back(recipe.document);
    documents.back().set_text(TRY(core::decode_text(recipe.document.text(), recipe.document.source())));
  }
  if (arguments.json()) {
    print_json(row_of(documents.front().source(), documents.front().text()),
               std::ranges::all_of(chain, &Located::trusted), documents);
    return {};
  }
  for (const v1::Document& document : documents) {
    print(fmt::format("{}# {}\n{}", &document == documents.data() ? "" : "---\n", document.source(),
                      core::trim(document.text())));
  }
  return {};
}

LintRow lint_one(const std::string& reference) {
  const Result<Gathered> gathered = gather(reference, "", {}, {}, true);
  const Result<v1::PlanReply> plan = gathered.and_then(plan_for_ideal_sparks);
  if (!plan) return {reference, {}, plan.error()};
  LintRow row{reference, {plan->plan().warnings().begin(), plan->plan().warnings().end()}};
  if (!plan->launch().sandbox().image_advice().empty()) row.warnings.push_back(image_note(plan->launch().sandbox()));
  return row;
}

Result<> lint(const Arguments& arguments) {
  std::vector<LintRow> rows;
  for (const std::string& given : arguments.all("RECIPE")) {
    if (!platform::is_folder(given)) rows.push_back(lint_one(given));
    for (const Path& file : recipe_files(given)) rows.push_back(lint_one(given / file));
  }
  if (rows.empty()) return bad_input("no recipe was given", "name recipes, or folders that hold some");
  if (arguments.json()) print_json(rows);
  for (const LintRow& row : arguments.json() ? std::vector<LintRow>() : rows) {
    print(fmt::format("{}: {}", row.recipe,
                      row.error              ? "error: " + describe(*row.error)
                      : row.warnings.empty() ? "ok"
                                             : core::count_of(row.warnings.size(), "warning")));
    for (const std::string& warning : row.warnings) print("  " + warning);
  }
  const auto failed = std::ranges::count_if(
      rows, [&](const LintRow& it) { return it.error || (arguments.has("--strict") && !it.warnings.empty()); });
  if (failed > 0)
    return bad_input(fmt::format("{} of {} did not pass", failed, core::count_of(rows.size(), "recipe")),
                     "mend what is listed");
  return {};
}

}  // namespace

Verb recipe_verb() {
  using enum Parameter::Count;
  const Parameter all{"--all", "", "Hidden registries too"};
  Verb verb{"recipe", "Find, read and check recipes"};
  verb.verbs = {
      {"list", "List the recipes of the registries and of ./recipes", {all, json_flag()}, search},
      {"search",
       "List those whose name, model or description holds every word",
       {{"WORD", "", "In any letter case", kMany}, all, json_flag()},
       search},
      {"show",
       "Print a recipe and those that it includes",
       {{"RECIPE", "", "As for `sparkd run`", kRequired}, json_flag()},
       show_recipe},
      {"lint",
       "Plan recipes and check their mods, with no cluster",
       {{"RECIPE", "", "A recipe, or a folder of them", kMany}, {"--strict", "", "Fail on warnings too"}, json_flag()},
       lint}};
  return verb;
}

}  // namespace sparkd::cli
